import { assert, describe, it } from "@effect/vitest"
import { Duration, Effect, Fiber, Logger, Stream } from "effect"
import { Bulkhead, Execution } from "effect-bulkhead"
import { RpcPolicy } from "effect-bulkhead/rpc"
import { RpcClient } from "effect/rpc"
import { TestClock } from "effect/testing"
import { afterBlocking, dependency, eventually, until, withTimePassing } from "../http/support.ts"
import { Problem, Rpcs, start, transports } from "./support.ts"

const retrying = dependency({ retry: { times: 2, baseDelay: "1 millis" }, idempotent: true })

const ways: Record<string, (ask: Effect.Effect<string, unknown>) => Effect.Effect<string, Problem>> = {
  "maps the error to its own": Effect.mapError(() => new Problem()),
  "dies of it": Effect.orDie
}

for (const transport of transports) {
  describe(`hops by Rpc over ${transport}`, () => {
    for (const [name, handle] of Object.entries(ways)) {
      it.effect(`three services with two retries each reach a dead leaf 3 times, if each handler ${name}`, () =>
        Effect.gen(function*() {
          let reached = 0
          const api = yield* dependency({})
          const dead = api.protect(Effect.suspend(() => (reached++, Effect.fail("down"))))
          let Ask = (): Effect.Effect<string, Problem> => Effect.mapError(dead, () => new Problem())
          let ask: Effect.Effect<string, unknown> = Effect.never
          for (let hop = 0; hop < 3; hop++) {
            const connect = yield* start(transport, RpcPolicy.layer(Rpcs, yield* dependency({})), { Ask })
            const next = ask = (yield* connect(RpcPolicy.makeClient(Rpcs, yield* retrying))).Ask()
            Ask = () => handle(next)
          }
          yield* withTimePassing(Effect.flip(ask), 1)
          assert.strictEqual(reached, 3)
        }).pipe(Effect.provide(Logger.layer([]))))
    }

    it.effect("the deadline, priority and key arrive only if both sides ask, beside other people's baggage", () =>
      Effect.gen(function*() {
        const api = yield* dependency({ timeout: "5 seconds" })
        const caller = yield* dependency({ timeout: "2 seconds" })
        const seen = Effect.fnUntraced(function*(propagate: boolean, trustCaller: boolean) {
          const connect = yield* start(transport, RpcPolicy.layer(Rpcs, api, { trustCaller }), {
            Ask: (_, { headers }) =>
              Effect.map(
                Execution.current,
                ({ key, priority, remaining }) =>
                  `${Duration.toMillis(remaining)} ${priority} ${key} ${headers.baggage.split(",")[0]}`
              )
          })
          const client = yield* connect(RpcPolicy.makeClient(Rpcs, caller, { propagate }))
          return yield* client.Ask().pipe(
            Execution.with({ key: "acme", priority: "high" }),
            RpcClient.withHeaders({ baggage: "user=1" })
          )
        })
        assert.strictEqual(yield* seen(true, true), "2000 high acme user=1")
        assert.strictEqual(yield* seen(true, false), "5000 normal undefined user=1")
        assert.strictEqual(yield* seen(false, true), "5000 normal undefined user=1")
      }))

    it.effect("a call whose caller gave up while it was queued never starts", () =>
      Effect.gen(function*() {
        let runs = 0
        const limit = yield* Bulkhead.make({ name: "one", limit: 1, queue: { size: 1, maxWait: "1 minute" } })
        const policy = RpcPolicy.layer(Rpcs, limit, { trustCaller: true })
        const connect = yield* start(transport, policy, { Ask: () => (runs++, Effect.succeed("")) })
        const client = yield* connect(RpcClient.make(Rpcs))
        yield* Effect.forkChild(limit(Effect.sleep("1 second")), { startImmediately: true })
        const waiting = yield* Effect.forkChild(
          Effect.flip(client.Ask(undefined, { headers: { "grpc-timeout": "1S" } }))
        )
        yield* until(limit.stats, ({ queued }) => queued === 1)
        yield* TestClock.adjust("1 second")
        assert.instanceOf(yield* Fiber.join(waiting), RpcPolicy.RefusedError)
        assert.strictEqual(runs, 0)
      }))

    it.live("nor does one whose deadline passed while the event loop was blocked", () =>
      Effect.gen(function*() {
        const policy = RpcPolicy.layer(Rpcs, afterBlocking, { trustCaller: true })
        const client = yield* (yield* start(transport, policy, { Ask: () => Effect.succeed("") }))(RpcClient.make(Rpcs))
        const error = yield* Effect.flip(client.Ask(undefined, { headers: { "grpc-timeout": "10m" } }))
        assert.instanceOf(error, RpcPolicy.RefusedError)
      }))

    it.effect("a stream's deadline is for its first element", () =>
      Effect.gen(function*() {
        const Watch = () => Stream.concat(Stream.make(1), Stream.fromEffect(Effect.as(Effect.sleep(2000), 2)))
        const policy = RpcPolicy.layer(Rpcs, yield* dependency({}), { trustCaller: true })
        const client = yield* (yield* start(transport, policy, { Watch }))(RpcClient.make(Rpcs))
        const seen: Array<number> = []
        const reader = yield* client.Watch(undefined, { headers: { "grpc-timeout": "1S" } }).pipe(
          Stream.runForEach((n) => Effect.sync(() => seen.push(n))),
          Effect.forkChild
        )
        yield* eventually(() => seen.length === 1)
        yield* withTimePassing(Fiber.join(reader), 200)
        assert.deepStrictEqual(seen, [1, 2])
      }))
  })
}
