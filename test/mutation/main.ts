// npm run mutate [part of a name ...]: puts each fault into a copy of the source, and expects its tests to fail.
import { spawn } from "node:child_process"
import { once } from "node:events"
import { cpSync, existsSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join, resolve } from "node:path"
import { stripVTControlCharacters } from "node:util"
import { type Mutant, mutants } from "./mutants.ts"

/** Most faults that are not caught at once leave a test waiting for ever. */
const TEST_TIMEOUT = 15_000

/** For a fault that blocks the process, which no test's own timeout can end. */
const RUN_TIMEOUT = 120_000

const filters = process.argv.slice(2)
const chosen = mutants.filter(({ name }) => filters.length === 0 || filters.some((part) => name.includes(part)))

const problemsOf = ({ file, from, name, tests }: Mutant): Array<string> => {
  const count = existsSync(file) ? readFileSync(file, "utf8").split(from).length - 1 : 0
  return [
    ...count === 1 ? [] : [`${file} has this ${count} times, not once: ${from}`],
    ...tests.filter((path) => !existsSync(path)).map((path) => `there is no ${path}`)
  ].map((problem) => `"${name}": ${problem}`)
}

const problems = chosen.length === 0 ? ["No fault has such a name"] : chosen.flatMap(problemsOf)
if (problems.length > 0) {
  console.error(`test/mutation/mutants.ts does not fit the source:\n${problems.join("\n")}`)
  process.exit(1)
}

const copy = mkdtempSync(join(tmpdir(), "effect-bulkhead-"))
let stopTests = (): void => {}
process.on("SIGINT", () => process.exit(130))
process.on("exit", () => {
  stopTests()
  rmSync(copy, { recursive: true, maxRetries: 3 })
})

/** The first test that fails, if any does. */
const firstFailure = async (tests: ReadonlyArray<string>, timeout: number): Promise<string | undefined> => {
  const options = ["--bail=1", `--testTimeout=${TEST_TIMEOUT}`, "--maxWorkers=1", "--reporter=dot"]
  // In a process group of its own, so that a worker that is stuck in a loop can be ended with it.
  const vitest = spawn(process.execPath, ["node_modules/vitest/vitest.mjs", "run", ...options, ...tests], {
    cwd: copy,
    detached: true
  })
  let output = ""
  for (const stream of [vitest.stdout, vitest.stderr]) stream.on("data", (chunk) => output += chunk)
  stopTests = () => {
    if (vitest.exitCode === null && vitest.signalCode === null) process.kill(-vitest.pid!, "SIGKILL")
  }
  const timer = setTimeout(stopTests, timeout)
  const [code] = await once(vitest, "close")
  clearTimeout(timer)
  if (code === 0) return undefined
  if (/Failed Suites/.test(output)) throw new Error(`The tests could not be loaded:\n${output}`)
  const ending = code === null ? "never ended" : "raised an error outside a test"
  return /FAIL +(.*)/.exec(stripVTControlCharacters(output))?.[1] ?? `${tests.join(" ")} ${ending}`
}

const caughtBy = async ({ file, from, tests, to }: Mutant): Promise<string | undefined> => {
  const path = join(copy, file)
  const source = readFileSync(path, "utf8")
  writeFileSync(path, source.replace(from, () => to))
  let failure: string | undefined
  for (const test of tests) failure ??= await firstFailure([test], RUN_TIMEOUT)
  writeFileSync(path, source)
  return failure
}

for (const path of ["src", "test", "examples", "package.json", "tsconfig.json", "vitest.config.ts"]) {
  cpSync(path, join(copy, path), { recursive: true })
}
symlinkSync(resolve("node_modules"), join(copy, "node_modules"))

const before = await firstFailure([...new Set(chosen.flatMap(({ tests }) => tests))], 5 * RUN_TIMEOUT)
if (before !== undefined) throw new Error(`A test fails before any fault is put in: ${before}`)

let survivors = 0
for (const mutant of chosen) {
  const failure = await caughtBy(mutant)
  if (failure === undefined) survivors++
  console.log(failure === undefined ? `SURVIVED  ${mutant.name}` : `caught    ${mutant.name}\n            ${failure}`)
}
console.log(`${chosen.length - survivors} of ${chosen.length} faults were caught.`)
process.exitCode = survivors === 0 ? 0 : 1
