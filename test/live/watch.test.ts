import { NodeFileSystem } from "@effect/platform-node"
import { assert, describe } from "@effect/vitest"
import { Effect, FileSystem, Layer } from "effect"
import { ConfigFile, Control, Dependency } from "effect-bulkhead"
import { execFile } from "node:child_process"
import { mkdirSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs"
import { promisify } from "node:util"
import { fromEnv } from "../config/support.ts"
import { liveTest } from "../redis.ts"
import { compartment, optionOf, realSleep, until } from "./support.ts"

class Delivery extends Dependency.Service<Delivery>()("delivery", {
  timeout: "2 seconds",
  bulkhead: { limit: 8, partitions: { checkout: {} } }
}) {}

class Payments extends Dependency.Service<Payments>()("payments", { bulkhead: { limit: 20 } }) {}

const directory = Effect.provide(
  FileSystem.FileSystem.use((fs) => fs.makeTempDirectoryScoped()),
  NodeFileSystem.layer
)

const limits = (delivery: number, payments: number | string = 20) =>
  `delivery:\n  bulkhead:\n    limit: ${delivery}\npayments:\n  bulkhead:\n    limit: ${payments}\n`

const watch = (path: string, env = {}) =>
  Layer.build(Layer.fresh(
    Dependency.layerConfig(Delivery, Payments).pipe(
      Layer.provide(ConfigFile.layer(path, { watch: true })),
      Layer.provide([NodeFileSystem.layer, fromEnv(env)])
    )
  ))

const watching = Effect.fnUntraced(function*(text: string, env = {}) {
  const path = `${yield* directory}/limits.yaml`
  writeFileSync(path, text)
  yield* watch(path, env)
  return path
})

const limitOf = (name: string) => Effect.map(compartment(name), ({ bulkhead }) => bulkhead!.limit)
const limitBecomes = (limit: number) => until(Effect.map(limitOf("delivery"), (now) => now === limit))
const problems = Effect.map(compartment("delivery"), ({ problems }) => problems.join())
const problemHas = (text: string) => until(Effect.map(problems, (now) => now.includes(text)))

describe("a watched file", () => {
  liveTest("is applied beneath the environment, and an option that leaves it goes back to the code's", function*() {
    const path = yield* watching("delivery: { timeout: 1s }", { PAYMENTS_BULKHEAD_LIMIT: "30" })
    writeFileSync(path, limits(12, 5))
    yield* limitBecomes(12)
    assert.deepStrictEqual([yield* limitOf("payments"), yield* optionOf("delivery", "timeout")], [30, "2s (code)"])
  })

  liveTest("says so when an edit lies beneath another source", function*({ logs }) {
    const path = yield* watching(limits(9), { PAYMENTS_BULKHEAD_LIMIT: "30" })
    writeFileSync(path, limits(10, 5))
    yield* limitBecomes(10)
    assert.deepStrictEqual(logs, [
      `Info Options of "delivery": bulkhead.limit changed from 9 (file) to 10 (file)`,
      `Warn Options of "payments": the new bulkhead.limit (file) is not in force, as 30 (environment) lies over it`
    ])
  })

  liveTest("survives an editor that moves it away and renames a new one into place", function*({ logs }) {
    const path = yield* watching(limits(9))
    for (const limit of [10, 11]) {
      renameSync(path, `${path}~`)
      yield* realSleep(300)
      writeFileSync(`${path}.new`, limits(limit))
      renameSync(`${path}.new`, path)
      yield* limitBecomes(limit)
    }
    assert.deepStrictEqual(logs, [
      `Info Options of "delivery": bulkhead.limit changed from 9 (file) to 10 (file)`,
      `Info Options of "delivery": bulkhead.limit changed from 10 (file) to 11 (file)`
    ])
  })

  liveTest("follows a ConfigMap's swaps of its symlink", function*() {
    const root = yield* directory
    const publish = (limit: number) => {
      mkdirSync(`${root}/..${limit}`)
      writeFileSync(`${root}/..${limit}/limits.yaml`, limits(limit))
      symlinkSync(`..${limit}`, `${root}/..data_tmp`)
      renameSync(`${root}/..data_tmp`, `${root}/..data`)
      rmSync(`${root}/..${limit - 1}`, { recursive: true, force: true })
    }
    publish(1)
    symlinkSync("..data/limits.yaml", `${root}/limits.yaml`)
    yield* watch(`${root}/limits.yaml`)
    for (const limit of [2, 3]) {
      publish(limit)
      yield* limitBecomes(limit)
    }
  })

  liveTest("is not applied while it is half written, although the half is valid", function*({ logs }) {
    const path = yield* watching(limits(9, 21))
    writeFileSync(path, "delivery:\n  bulkhead:\n    limit: 1")
    yield* realSleep(700)
    writeFileSync(path, limits(120, 21))
    yield* limitBecomes(120)
    assert.lengthOf(logs, 1)
  })

  liveTest("changes no dependency if it is wrong for one, says so once, and recovers", function*({ logs }) {
    const path = yield* watching(limits(9))
    writeFileSync(path, limits(12, "lots"))
    yield* problemHas(`for "payments", bulkhead.limit: expected a whole number`)
    yield* realSleep(450)
    assert.strictEqual(yield* limitOf("delivery"), 9)
    assert.lengthOf(logs.filter((line) => line.startsWith("Error")), 1)
    writeFileSync(path, limits(12))
    yield* limitBecomes(12)
    assert.strictEqual(yield* problems, "")
  })

  for (
    const [state, spoil, problem] of [
      ["emptied", (path: string) => writeFileSync(path, ""), "it is empty"],
      ["deleted", (path: string) => rmSync(path), "Cannot read"],
      ["no longer YAML", (path: string) => writeFileSync(path, `${limits(1)}password: *hunter2`), "cannot be parsed"],
      ["misspelt", (path: string) => writeFileSync(path, limits(1).replace("limit", "limt")), "unknown key"]
    ] as const
  ) {
    liveTest(`leaves the old values when it is ${state}`, function*() {
      spoil(yield* watching(limits(9)))
      yield* problemHas(problem)
      assert.notInclude(yield* problems, "hunter2")
      assert.strictEqual(yield* limitOf("delivery"), 9)
    })
  }

  liveTest("that does not fit under a value of Control's is applied once that is cleared", function*() {
    const path = yield* watching("delivery: {}")
    yield* Control.set("delivery", { bulkhead: { limit: 2 } })
    writeFileSync(path, "delivery: { bulkhead: { limit: 12, partitions: { checkout: { reserved: 5 } } } }")
    yield* problemHas("at least the 5 permits")
    yield* Control.clear("delivery")
    yield* limitBecomes(12)
  })

  liveTest("keeps no process alive, and nor does a value that has yet to expire", function*() {
    const path = `${yield* directory}/limits.yaml`
    writeFileSync(path, "delivery: { timeout: 1s }")
    const run = promisify(execFile)
    const { stdout } = yield* Effect.promise((signal) =>
      run(process.execPath, ["--import", "tsx", "test/live/idle.ts", path], { signal })
    )
    assert.include(stdout, "still open")
  })
})
