import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem"
import { assert, it } from "@effect/vitest"
import { ConfigProvider, Effect, FileSystem, Layer, Logger } from "effect"
import { Balancer, ConfigFile } from "effect-bulkhead"
import { until } from "../http/support.ts"
import { seeded, statusOf, three, two } from "./support.ts"

const options = { name: "finder", members: two, each: { bulkhead: { limit: 1 } }, retry: { times: 1 } } as const

const valueOf = (name: string, path: string) =>
  Effect.map(statusOf(name), (status) => status!.options!.find((option) => option.path === path)!.value)

const under = (env: Record<string, string>) =>
  Effect.provideService(ConfigProvider.ConfigProvider, ConfigProvider.fromEnv({ env }))

it.effect("the environment sets the balancer's options, and those of its members, later ones included", () =>
  seeded(Effect.gen(function*() {
    const logs: Array<unknown> = []
    const replicas = yield* Balancer.makeConfig(options).pipe(
      under({ FINDER_RETRY_TIMES: "4", FINDER_PICK: "in-order", FINDER_EACH_BULKHEAD_LIMIT: "7" }),
      Effect.provide(Logger.layer([Logger.make(({ message }) => logs.push(message))]))
    )
    assert.deepStrictEqual(new Set(yield* Effect.replicateEffect(replicas.run(Effect.succeed), 20)), new Set("a"))
    yield* replicas.setMembers(three)
    assert.strictEqual(yield* valueOf("finder", "retry.times"), 4)
    for (const name of ["finder/a", "finder/c"]) assert.strictEqual((yield* statusOf(name))!.bulkhead!.limit, 7)
    assert.deepStrictEqual(logs, [])
  })))

it.effect("a mistake in the members' configuration shows at the start, even with no members", () =>
  seeded(Effect.gen(function*() {
    const bad = under({ FINDER_EACH_BULKHEAD_LIMIT: "many" })
    const error = yield* Effect.flip(bad(Balancer.makeConfig({ ...options, members: {} })))
    assert.include(error.message, "FINDER_EACH_BULKHEAD_LIMIT")
    yield* bad(Balancer.make(options))
  })))

it.live("a watched file changes the balancer and every member", () =>
  seeded(Effect.gen(function*() {
    const files = yield* FileSystem.FileSystem
    const path = `${yield* files.makeTempDirectoryScoped()}/limits.json`
    const write = (n: number) =>
      files.writeFileString(path, JSON.stringify({ finder: { retry: { times: n }, each: { bulkhead: { limit: n } } } }))
    yield* write(3)
    yield* Effect.provide(Balancer.makeConfig(options), yield* Layer.build(ConfigFile.layer(path, { watch: true })))
    assert.strictEqual(yield* valueOf("finder/a", "bulkhead.limit"), 3)
    yield* write(5)
    yield* until(valueOf("finder", "retry.times"), (times) => times === 5)
    for (const name of ["finder/a", "finder/b"]) assert.strictEqual((yield* statusOf(name))!.bulkhead!.limit, 5)
  })).pipe(Effect.provide([NodeFileSystem.layer, Logger.layer([])])))
