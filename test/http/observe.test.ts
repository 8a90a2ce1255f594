import { assert, describe, it } from "@effect/vitest"
import { Context, Effect, Fiber, Layer, Stream } from "effect"
import { Bulkhead, Dependency, Policy, Status } from "effect-bulkhead"
import { ClientPolicy, ServerPolicy } from "effect-bulkhead/http"
import { HttpClient, HttpRouter, HttpServerResponse } from "effect/http"
import { TestClock } from "effect/testing"
import type { ServerResponse } from "node:http"
import { buffer } from "node:stream/consumers"
import { observed, start } from "../support.ts"
import { adapters, clients, eventually, open, serve, until, upstream } from "./support.ts"

const dependency = Effect.fnUntraced(function*(mode: "observe" | "off") {
  class Api extends Dependency.Service<Api>()("api", { mode, timeout: "1 second", bulkhead: { limit: 1 } }) {}
  return Context.get(yield* Layer.build(Api.layer), Api)
})

const status = Effect.map(Status.snapshot, ({ compartments }) => compartments[0])
const idle = until(status, ({ bulkhead }) => bulkhead!.active === 0)

const all = { ...adapters, transform: ClientPolicy.transform as typeof ClientPolicy.protectStreaming }

for (const [transport, layer] of clients) {
  for (const [name, adapter] of Object.entries(all)) {
    describe(`${name} over ${transport}, while nothing is enforced,`, () => {
      const setUp = Effect.fnUntraced(function*(mode: "observe" | "off", respond: (to: ServerResponse) => unknown) {
        const server = yield* upstream(respond)
        const bare = Context.get(yield* Layer.build(layer), HttpClient.HttpClient)
        const protect = adapter(yield* dependency(mode), { maxBodySize: 4 })
        return {
          server,
          get: protect(bare).get(server.url),
          getOk: protect(HttpClient.filterStatusOk(bare)).get(server.url)
        }
      })

      it.effect.each(["observe", "off"] as const)(
        "gives a slow, long body as it comes (%s)",
        (mode) =>
          observed(() =>
            Effect.scoped(Effect.gen(function*() {
              const { get, server } = yield* setUp(mode, (response) => response.write("early, "))
              const response = yield* get
              yield* TestClock.adjust("1 hour")
              for (const each of server.open) each.end("late")
              assert.strictEqual(yield* Stream.mkString(Stream.decodeText(response.stream)), "early, late")
              yield* idle
            }))
          )
      )

      it.effect("counts the body's time, and a timeout that would have cut it off", () =>
        observed(() =>
          Effect.scoped(Effect.gen(function*() {
            const { get, server } = yield* setUp("observe", (response) => response.write("early, "))
            let isReading = false
            const text = yield* start(Effect.flatMap(get, (response) => (isReading = true, response.text)))
            yield* eventually(() => isReading)
            yield* TestClock.adjust("3 seconds")
            for (const each of server.open) each.end("late")
            assert.strictEqual(yield* Fiber.join(text), "early, late")
            const { latencyMillis, wouldCutOff } = (yield* status).observation!
            assert.deepStrictEqual([wouldCutOff, latencyMillis.peak], [1, 3000])
          }))
        ))

      it.effect("leaves an error page whole, and counts its status", () =>
        observed(() =>
          Effect.scoped(Effect.gen(function*() {
            const { get, getOk } = yield* setUp("observe", (response) => response.writeHead(500).end("out of order"))
            assert.strictEqual(yield* (yield* get).text, "out of order")
            assert.nestedPropertyVal(yield* Effect.flip(getOk), "reason._tag", "StatusCodeError")
            assert.strictEqual((yield* status).outcomes!.failed, 2)
          }))
        ))

      it.effect("keeps no stand-in for a body that is never read", () =>
        observed(() =>
          Effect.scoped(Effect.gen(function*() {
            const { get } = yield* setUp("observe", (response) => response.end("ok"))
            yield* Effect.scoped(get)
            yield* idle
            assert.deepInclude((yield* status).observation, { calls: 1, wouldCutOff: 0 })
          }))
        ))
    })
  }
}

it.effect("a bulkhead around an observed dependency still keeps its permit for the body", () =>
  observed(() =>
    Effect.scoped(Effect.gen(function*() {
      const server = yield* upstream((response) => response.write("early"))
      const bulkhead = yield* Bulkhead.make({ name: "by-hand", limit: 1 })
      const policy = Policy.pipeline((yield* dependency("observe")).protect, bulkhead)
      const bare = Context.get(yield* Layer.build(clients[0][1]), HttpClient.HttpClient)
      yield* ClientPolicy.protectStreaming(policy)(bare).get(server.url)
      assert.strictEqual((yield* bulkhead.stats).active, 1)
    }))
  ))

it.effect("an observed route does not cut off a client that reads slowly", () =>
  observed(() =>
    Effect.scoped(Effect.gen(function*() {
      const body = Buffer.alloc(32 << 20)
      const route = HttpRouter.add("GET", "/", HttpServerResponse.uint8Array(body))
      const url = yield* serve(Layer.provide(route, ServerPolicy.layer(yield* dependency("observe"))))
      const head = yield* (yield* open(url)).head
      for (let i = 0; i < 20; i++) yield* TestClock.adjust("1 minute")
      assert.strictEqual((yield* Effect.promise(() => buffer(head))).length, body.length)
    }))
  ))
