import { Effect } from "effect"
import { execFileSync, spawnSync } from "node:child_process"
import { mkdirSync, mkdtempSync, rmSync } from "node:fs"
import { resolve } from "node:path"

export const FIRST_RELEASE = "17e3db5"

export const hasHistory = spawnSync("git", ["cat-file", "-e", `${FIRST_RELEASE}^{commit}`]).status === 0

/** The folder of a copy of release 0.1.0. It is inside this checkout, so that it finds node_modules. */
export const firstRelease = Effect.acquireRelease(
  Effect.sync(() => {
    mkdirSync(".build", { recursive: true })
    const root = resolve(mkdtempSync(".build/0.1.0-"))
    const paths = ["src", "examples/fleet", "package.json", "tsconfig.json"]
    const input = execFileSync("git", ["archive", FIRST_RELEASE, ...paths], { maxBuffer: 2 ** 26 })
    execFileSync("tar", ["-x", "-C", root], { input })
    return root
  }),
  (root) => Effect.sync(() => rmSync(root, { recursive: true }))
)
