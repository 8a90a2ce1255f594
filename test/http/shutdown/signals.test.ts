import { assert, describe, it } from "@effect/vitest"
import { Effect, Fiber } from "effect"
import { text } from "node:stream/consumers"
import { installedProject } from "../../installed.ts"
import { start, startMany } from "../../support.ts"
import { call, eventually, until, upstream } from "../support.ts"
import { keepAliveLoad, outcomeOf, startServer } from "./support.ts"

const program = installedProject("test/http/shutdown/programs", ["express", "fastify"])

const startEffect = (options: object) => startServer([program("effect"), JSON.stringify(options)])

describe.concurrent("a process", () => {
  it.live("answers running and queued requests after two SIGTERMs, exports their metrics, and exits with 0", () =>
    Effect.gen(function*() {
      let exported = ""
      const collector = yield* upstream(async (response, _, request) => {
        exported += await text(request)
        response.end("{}")
      })
      const app = yield* startEffect({ collector: collector.url, delay: 0, drain: "1 hour" })
      const accepted = yield* startMany(30, call(`${app.url}/hold`))
      yield* until(call(`${app.url}/stats`), ({ text }) => JSON.parse(text).queued === 10)

      yield* app.signal("SIGTERM")
      yield* until(Effect.promise(() => outcomeOf(`${app.url}/ready`)), (outcome) => outcome === "ECONNREFUSED")
      yield* app.signal("SIGTERM")
      app.running.child.stdin.write("go")

      assert.deepStrictEqual((yield* Fiber.joinAll(accepted)).map(({ text }) => text), Array(30).fill("done"))
      assert.strictEqual(yield* app.exitCode, 0)
      const { metrics } = JSON.parse(exported).resourceMetrics[0].scopeMetrics[0]
      const [admitted] = metrics.find(({ name }: any) => name === "bulkhead.admitted.total").sum.dataPoints
      assert.strictEqual(Number(admitted.asInt ?? admitted.asDouble), 30)
    }))

  it.live("exits with 1 at the deadline when a handler cannot be interrupted, and says so", () =>
    Effect.gen(function*() {
      const app = yield* startEffect({ delay: 0, drain: 10, deadline: 300 })
      const hung = yield* start(Effect.promise(() => outcomeOf(`${app.url}/hang`)))
      yield* app.logs("Hanging")
      yield* app.signal("SIGTERM")
      assert.strictEqual(yield* app.exitCode, 1)
      assert.include(app.running.output, "Shutdown has not ended after 300ms")
      assert.strictEqual(yield* Fiber.join(hung), "ECONNRESET")
    }))

  it.live("exits with 1 when a finalizer fails", () =>
    Effect.gen(function*() {
      const app = yield* startEffect({ delay: 0, failToClose: true })
      yield* app.signal("SIGTERM")
      assert.strictEqual(yield* app.exitCode, 1)
      assert.include(app.running.output, "no disk")
    }))

  it.live("closes and exits without runMain, and skips the delay on Ctrl-C", () =>
    Effect.gen(function*() {
      const app = yield* startEffect({ bare: true })
      yield* app.signal("SIGINT")
      assert.strictEqual(yield* app.exitCode, 0)
      assert.match(app.running.output, /stops listening in 0[^]*Closed/)
    }))

  it.live("waits 5 seconds after SIGTERM by default, unless a later Ctrl-C ends it at once", () =>
    Effect.gen(function*() {
      const app = yield* startEffect({})
      yield* app.signal("SIGTERM")
      yield* app.logs("The server stops listening in 5s.")
      yield* until(Effect.delay(app.signal("SIGINT"), 100), () => app.running.ended)
      assert.strictEqual(yield* app.exitCode, 130)
      assert.notInclude(app.running.output, "Closed")
    }))

  it.live.each(["express", "fastify"])(
    "with the manual's %s recipe ends under keep-alive load, and loses no request",
    (name) =>
      Effect.gen(function*() {
        const app = yield* startServer([program("framework"), name])
        const load = yield* keepAliveLoad(10, () => ["GET", `${app.url}/quote`])
        yield* eventually(() => load.outcomes[200] > 20)
        yield* app.signal("SIGINT")
        assert.strictEqual(yield* app.exitCode, 0)
        yield* load.stop
        assert.include(app.running.output, "Closed")
        // With no balancer, each client learns of the end from the one connection that is refused.
        assert.deepStrictEqual({ ...load.outcomes, 200: 0 }, { 200: 0, ECONNREFUSED: 10 })
      })
  )
})
