// npm run mutate: puts each fault into a copy of the source, and expects the core's tests to fail.
import { spawnSync } from "node:child_process"
import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join, resolve } from "node:path"
import { mutants } from "./mutants.ts"

const CORE_TESTS = "Bulkhead CircuitBreaker Dependency Hedge Retry Timeout kernel/ admission/ sharing/ runtime/"
  .split(" ").map((name) => `test/${name}`)

const copy = mkdtempSync(join(tmpdir(), "effect-bulkhead-"))

const testsPass = () =>
  spawnSync(process.execPath, [
    "node_modules/vitest/vitest.mjs",
    "run",
    "--bail=1",
    "--testTimeout=30000",
    ...CORE_TESTS
  ], {
    cwd: copy,
    timeout: 180_000
  }).status === 0

try {
  for (const path of ["src", "test", "package.json", "tsconfig.json", "vitest.config.ts"]) {
    cpSync(path, join(copy, path), { recursive: true })
  }
  symlinkSync(resolve("node_modules"), join(copy, "node_modules"))
  if (!testsPass()) throw new Error("The tests fail before any fault is put in")
  for (const [name, file, from, to] of mutants.filter(([name]) => name.includes(process.argv[2] ?? ""))) {
    const path = join(copy, "src", file)
    const source = readFileSync(path, "utf8")
    if (!source.includes(from)) throw new Error(`${file} no longer has: ${from}`)
    writeFileSync(path, source.replace(from, to))
    const survived = testsPass()
    writeFileSync(path, source)
    console.log(`${survived ? "SURVIVED" : "caught  "}  ${name}`)
    if (survived) process.exitCode = 1
  }
} finally {
  rmSync(copy, { recursive: true })
}
