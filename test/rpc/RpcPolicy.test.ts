import * as NodeHttpServer from "@effect/platform-node/NodeHttpServer"
import { assert, describe, it } from "@effect/vitest"
import { Cause, Deferred, Effect, Exit, Fiber, Layer, Logger, Queue, Schedule, Schema, Stream } from "effect"
import { Bulkhead, CircuitBreaker, Dependency, Execution, Fallback, Policy, Retry, Timeout } from "effect-bulkhead"
import { ServerPolicy } from "effect-bulkhead/http"
import { RpcPolicy } from "effect-bulkhead/rpc"
import { Jobs } from "effect-bulkhead/workers"
import { FetchHttpClient, HttpClient, HttpRouter, HttpServer } from "effect/http"
import { Rpc, RpcClient, RpcGroup, RpcSerialization } from "effect/rpc"
import { TestClock } from "effect/testing"
import { createServer } from "node:http"
import type { Duplex } from "node:stream"
import { dependency, eventually, serve, until, withTimePassing } from "../http/support.ts"
import { connectedTo, Problem, routes, Rpcs, start, transports } from "./support.ts"

class Api extends Dependency.Service<Api>()("api", { timeout: "1 second", bulkhead: { limit: 2 }, breaker: {} }) {}

class Stock
  extends Dependency.Service<Stock>()("stock", { bulkhead: { limit: 1 }, breaker: {}, retry: { times: 2 } })
{}

const Services = Layer.merge(Api.layer, Stock.layer)

const limited = RpcPolicy.layer(Rpcs, Api)

const bare = RpcClient.make(Rpcs)

const activeIn = (dependency: typeof Api | typeof Stock) =>
  Effect.flatMap(
    dependency as Effect.Effect<{ bulkhead: Bulkhead.Bulkhead<string, never> }, never, Api | Stock>,
    ({ bulkhead }) => Effect.map(bulkhead.stats, (stats) => stats.active)
  )

const freed = (dependency: typeof Api | typeof Stock) => until(activeIn(dependency), (active) => active === 0)

const outcomeOf = (error: { readonly _tag: string }) =>
  error instanceof RpcPolicy.UnfinishedError ? error.reason : error._tag

for (const transport of transports) {
  describe(`RpcPolicy on a server, over ${transport}`, () => {
    it.effect("limits each call, and tells a call that never ran from one that timed out", () =>
      Effect.gen(function*() {
        let runs = 0
        const client = yield* (yield* start(transport, limited, { Ask: () => (runs++, Effect.never) }))(bare)
        const errors: Array<string> = []
        const ask = Effect.map(Effect.flip(client.Ask()), (error) => errors.push(outcomeOf(error)))
        const all = yield* Effect.forkChild(Effect.replicateEffect(ask, 10, { concurrency: 10 }))
        yield* eventually(() => errors.length === 8)
        yield* TestClock.adjust("1 second")
        yield* Fiber.join(all)
        assert.deepStrictEqual(errors, [...Array(8).fill("RpcRefusedError"), "Timeout", "Timeout"])
        assert.strictEqual(runs, 2)
      }).pipe(Effect.provide(Services)))

    it.effect("a stream keeps its permit, outlasts the timeout while it flows, and times out when it stalls", () =>
      Effect.gen(function*() {
        const source = yield* Queue.unbounded<number>()
        const client = yield* (yield* start(transport, limited, { Watch: () => Effect.succeed(source) }))(bare)
        const seen: Array<number> = []
        const reader = yield* Effect.forkChild(
          Effect.flip(Stream.runForEach(client.Watch(), (n) => Effect.sync(() => seen.push(n))))
        )
        for (let n = 1; n <= 3; n++) {
          yield* Queue.offer(source, n)
          yield* eventually(() => seen.length === n)
          yield* TestClock.adjust("600 millis")
          assert.strictEqual(yield* activeIn(Api), 1)
        }
        assert.strictEqual(outcomeOf(yield* withTimePassing(Fiber.join(reader), 100)), "Timeout")
        assert.strictEqual(yield* activeIn(Api), 0)
      }).pipe(Effect.provide(Services)))

    it.effect("a client that leaves gives back the permit of its call or stream", () =>
      Effect.gen(function*() {
        const Watch = () => Stream.concat(Stream.make(1), Stream.never)
        const client = yield* (yield* start(transport, limited, { Watch }))(bare)
        const asking = yield* Effect.forkChild(client.Ask())
        yield* until(activeIn(Api), (active) => active === 1)
        yield* Stream.runHead(client.Watch())
        yield* Fiber.interrupt(asking)
        assert.strictEqual(yield* freed(Api), 0)
      }).pipe(Effect.provide(Services)))

    it.effect("a refusal further down reads as 'may have run', even after orDie, and spares the calls beside it", () =>
      Effect.gen(function*() {
        const full = yield* Bulkhead.make({ name: "secret-db", limit: 1 })
        yield* Effect.forkChild(full(Effect.never), { startImmediately: true })
        const Ask = () => Effect.orDie(full(Effect.succeed("")))
        const client = yield* (yield* start(transport, limited, { Ask }))(bare)
        const beside = yield* Effect.forkChild(Stream.runDrain(client.Watch()))
        for (let i = 0; i < 25; i++) {
          const error = yield* Effect.flip(client.Ask())
          assert.strictEqual(outcomeOf(error), "Refused")
          assert.notInclude(JSON.stringify(error) + error.message, "secret")
        }
        assert.isUndefined(beside.pollUnsafe())
      }).pipe(Effect.provide(Services)))
  })

  describe(`RpcPolicy on a client, over ${transport}`, () => {
    it.effect("holds its permit until the answer has come, or the stream has ended", () =>
      Effect.gen(function*() {
        const answer = yield* Deferred.make<string>()
        const connect = yield* start(transport, limited, {
          Ask: () => Deferred.await(answer),
          Watch: () => Stream.concat(Stream.make(1), Stream.never)
        })
        const client = yield* connect(RpcPolicy.makeClient(Rpcs, Stock))
        const first = yield* Effect.forkChild(client.Ask())
        yield* until(activeIn(Api), (active) => active === 1)
        assert.isTrue(Stock.refused(yield* Effect.flip(client.Ask())))
        yield* Deferred.succeed(answer, "yes")
        assert.strictEqual(yield* Fiber.join(first), "yes")
        yield* Effect.scoped(Effect.gen(function*() {
          assert.strictEqual(yield* Queue.take(yield* client.Watch(undefined, { asQueue: true })), 1)
          assert.isTrue(Stock.refused(yield* Effect.flip(Stream.runDrain(client.Watch()))))
        }))
        assert.strictEqual(yield* activeIn(Stock), 0)
      }).pipe(Effect.provide(Services)))

    it.effect("repeats a refused call although it is not idempotent, and does not blame the server", () =>
      Effect.gen(function*() {
        let runs = 0
        const limit = yield* Bulkhead.make({ name: "one", limit: 1 })
        const holder = yield* Effect.forkChild(limit(Effect.never), { startImmediately: true })
        const connect = yield* start(transport, RpcPolicy.layer(Rpcs, limit), {
          Ask: () => Effect.sync(() => `run ${++runs}`)
        })
        const breaker = yield* CircuitBreaker.make({ name: "caller" })
        const wary = yield* connect(RpcPolicy.makeClient(Rpcs, breaker))
        for (let i = 0; i < 25; i++) assert.instanceOf(yield* Effect.flip(wary.Ask()), RpcPolicy.RefusedError)

        const call = yield* Effect.forkChild((yield* connect(RpcPolicy.makeClient(Rpcs, Stock))).Ask())
        yield* until((yield* Stock).retry.stats, ({ retries }) => retries === 1)
        yield* Fiber.interrupt(holder)
        assert.strictEqual(yield* withTimePassing(Fiber.join(call), 20), "run 1")
      }).pipe(Effect.provide(Services)))

    it.effect("one defect that ends every call in flight counts once against the breaker, and repeats none", () =>
      Effect.gen(function*() {
        let runs = 0
        const crash = yield* Deferred.make<never>()
        const connect = yield* start(transport, RpcPolicy.layer(Rpcs, yield* dependency({})), {
          Ask: () => ++runs > 30 ? Effect.succeed("well") : runs === 1 ? Deferred.await(crash) : Effect.never,
          Watch: () => (runs++, Stream.never)
        })
        const caller = yield* dependency({ breaker: {}, retry: {}, idempotent: true })
        const client = yield* connect(RpcPolicy.makeClient(Rpcs, caller))
        const calls = []
        for (let i = 1; i <= 30; i++) {
          const call = i <= 15 ? Effect.asVoid(client.Ask()) : Stream.runDrain(client.Watch())
          calls.push(yield* Effect.forkChild(Effect.catchDefect(call, Effect.succeed)))
          yield* eventually(() => runs === i)
        }
        yield* Deferred.die(crash, "bug")
        assert.deepStrictEqual(yield* Fiber.joinAll(calls), Array(30).fill("bug"))
        assert.strictEqual(yield* client.Ask(), "well")
        assert.strictEqual(runs, 31)
      }).pipe(Effect.provide(Logger.layer([]))))

    it.effect("repeats a call that may have run only if it is idempotent", () =>
      Effect.gen(function*() {
        let runs = 0
        const Ask = () => (runs++, Effect.die(new Cause.TimeoutError()))
        const connect = yield* start(transport, limited, { Ask })
        const stock = yield* Stock
        const client = yield* connect(
          RpcPolicy.makeClient(Rpcs, ({ headers }) => stock.with({ idempotent: headers.safe === "yes" }))
        )
        assert.strictEqual(outcomeOf(yield* Effect.flip(client.Ask())), "Timeout")
        assert.strictEqual(runs, 1)
        yield* withTimePassing(Effect.flip(client.Ask(undefined, { headers: { safe: "yes" } })), 20)
        assert.strictEqual(runs, 4)
      }).pipe(Effect.provide(Services)))
  })
}

describe("RpcPolicy", () => {
  it.effect("a WebSocket outlives its route's timeout, while each call on it is limited", () =>
    Effect.gen(function*() {
      class Route extends Dependency.Service<Route>()("route", { timeout: "1 second", bulkhead: { limit: 2 } }) {}
      const route = Layer.provide(ServerPolicy.layer(Route, { trustCaller: true }))
      let runs = 0
      const Ask = () => Effect.map(Execution.remaining, (left) => `${++runs}: ${String(left)}`)
      const url = yield* Effect.provide(
        serve(routes("websocket", limited, { Ask }).pipe(route)),
        yield* Layer.build(Route.layer)
      )
      const client = yield* connectedTo("websocket", url)(bare)
      assert.strictEqual(yield* client.Ask(), "1: 1000 millis")
      yield* TestClock.adjust("3 seconds")
      assert.strictEqual(yield* client.Ask(), "2: 1000 millis")
    }).pipe(Effect.provide(Services)))

  it.effect("with filterStatusOk, a route's own refusal is a 503 whose Retry-After is obeyed", () =>
    Effect.gen(function*() {
      const paused = yield* Bulkhead.make({ name: "route", limit: 0 })
      const url = yield* serve(routes("http", limited, {}).pipe(Layer.provide(ServerPolicy.layer(paused))))
      const protocol = yield* Layer.build(
        RpcClient.layerProtocolHttp({ url, transformClient: HttpClient.filterStatusOk as never }).pipe(
          Layer.provide([FetchHttpClient.layer, RpcSerialization.layerNdjson])
        )
      )
      const retry = yield* Retry.make({ idempotent: true, maxDelay: "500 millis" })
      const client = yield* Effect.provide(RpcPolicy.makeClient(Rpcs, retry), protocol)
      assert.nestedPropertyVal(yield* Effect.flip(client.Ask()), "reason.cause.response.status", 503)
      assert.strictEqual((yield* retry.stats).retries, 0)
    }).pipe(Effect.provide(Services)))

  it.live("a load shedder refuses calls on an admitted WebSocket, and those never ran", () =>
    Effect.gen(function*() {
      class Busy extends Dependency.Service<Busy>()("busy", { shed: {} }) {}
      const busy = yield* Effect.provide(Busy, yield* Layer.build(Busy.layer))
      let runs = 0
      const Ask = () => {
        runs++
        for (const end = performance.now() + 5; performance.now() < end;);
        return Effect.succeed("")
      }
      const url = yield* serve(
        routes("websocket", RpcPolicy.layer(Rpcs, busy), { Ask }).pipe(Layer.provide(ServerPolicy.layer(busy)))
      )
      const client = yield* connectedTo("websocket", url)(bare)
      const outcomes = { answered: 0, refused: 0 }
      const ask = client.Ask().pipe(
        Effect.map(() => outcomes.answered++),
        Effect.catchTag("RpcRefusedError", () => Effect.sync(() => outcomes.refused++))
      )
      const caller = Effect.repeat(ask, { until: () => outcomes.refused > 0 || runs > 2000 })
      yield* Effect.replicateEffect(caller, 100, { concurrency: 100 })
      assert.isAbove(outcomes.refused, 0)
      assert.strictEqual(runs, outcomes.answered)
      // The event loop is shared with the tests that follow.
      yield* until(Effect.andThen(Effect.exit(client.Ask()), busy.shed.stats), ({ shedding }) => !shedding)
    }))

  it.effect("a job that was refused waits and spends no attempt, and one that may have run is not run again", () =>
    Effect.gen(function*() {
      let runs = 0
      const limit = yield* Bulkhead.make({ name: "one", limit: 1 })
      const holder = yield* Effect.forkChild(limit(Effect.never), { startImmediately: true })
      const Ask = () => (runs++, Effect.die(new Cause.TimeoutError()))
      const client = yield* (yield* start("http", RpcPolicy.layer(Rpcs, limit), { Ask }))(bare)
      let asked = 0
      const failed = yield* Deferred.make<void>()
      const jobs = yield* Jobs.make({
        name: "asks",
        schema: Schema.Int,
        bulkhead: yield* Bulkhead.make({ name: "jobs", limit: 1 }),
        idempotent: false,
        maxAttempts: 2,
        run: () => Effect.ensuring(client.Ask(), Effect.sync(() => asked++)),
        onState: (state) => state._tag === "Failed" ? Deferred.succeed(failed, undefined) : Effect.void
      })
      yield* jobs.offer(1)
      yield* withTimePassing(eventually(() => asked >= 3), 100)
      yield* Fiber.interrupt(holder)
      yield* withTimePassing(Deferred.await(failed), 100)
      assert.strictEqual(runs, 1)
    }).pipe(Effect.provide(Jobs.layerMemory)))

  it.effect("a server never repeats a handler, whatever its policy says", () =>
    Effect.gen(function*() {
      class Eager extends Dependency.Service<Eager>()("eager", {
        idempotent: true,
        retry: { times: 2 },
        hedge: { delay: "10 millis" }
      }) {}
      const eager = yield* Effect.provide(Eager, yield* Layer.build(Eager.layer))
      for (const policy of [eager.protect, Policy.make((work) => Effect.retry(work, { times: 2 }))]) {
        let runs = 0
        const Ask = () => (runs++, Effect.andThen(Effect.sleep(50), Effect.fail(new Cause.TimeoutError() as never)))
        const client = yield* (yield* start("http", RpcPolicy.layer(Rpcs, policy), { Ask }))(bare)
        assert.instanceOf(yield* withTimePassing(Effect.flip(client.Ask()), 20), RpcPolicy.UnfinishedError)
        assert.strictEqual(runs, 1)
      }
    }))

  it.effect("a declared error is an answer: it is not retried, and opens no breaker on either side", () =>
    Effect.gen(function*() {
      let runs = 0
      const connect = yield* start("http", limited, { Ask: () => (runs++, Effect.fail(new Problem())) })
      const client = yield* connect(RpcPolicy.makeClient(Rpcs, (yield* Stock).with({ idempotent: true })))
      for (let i = 0; i < 25; i++) assert.deepStrictEqual(yield* Effect.flip(client.Ask()), new Problem())
      assert.strictEqual(runs, 25)
    }).pipe(Effect.provide(Services)))

  it.effect("a declared error that follows a failed dependency is a failure, and never 'unsent'", () =>
    Effect.gen(function*() {
      let runs = 0
      const db = yield* Timeout.make("1 second")
      const Ask = () => (runs++, Effect.mapError(db(Effect.fail({ code: "ECONNREFUSED" })), () => new Problem()))
      const connect = yield* start("http", limited, { Ask })
      for (const [idempotent, expected] of [[false, 1], [true, 4]] as const) {
        const client = yield* connect(RpcPolicy.makeClient(Rpcs, yield* Retry.make({ times: 2, idempotent })))
        const exit = yield* withTimePassing(Effect.exit(client.Ask()), 20)
        assert.deepStrictEqual(Exit.isFailure(exit) && exit.cause.reasons.map(({ _tag }) => _tag), ["Fail"])
        assert.strictEqual(runs, expected)
      }
      assert.instanceOf(yield* Effect.flip((yield* connect(bare)).Ask()), Problem)
    }).pipe(Effect.provide(Services)))

  it.effect("a declared error stays an answer when the handler has done without a dependency that is down", () =>
    Effect.gen(function*() {
      const down = Effect.fail("down")
      const db = yield* dependency({})
      const cache = yield* dependency({ retry: { schedule: Schedule.recurs(1) }, idempotent: true })
      const open = yield* CircuitBreaker.make({ name: "cache" })
      yield* open.forceOpen
      const lastGood = (yield* Fallback.lastGood<void>({ maxEntries: 1, maxAge: "1 hour" }))("key")
      yield* lastGood(Effect.void)
      const lookups: Array<Effect.Effect<unknown, unknown>> = [
        Effect.catch(cache.protect(down), () => db.protect(Effect.void)),
        Effect.all([db.protect(Effect.replicateEffect(Effect.yieldNow, 10)), Effect.ignore(cache.protect(down))], {
          concurrency: 2
        }),
        Effect.ignore(open(Effect.void)),
        cache.protect(down).pipe(Fallback.always(() => Effect.void)),
        lastGood(cache.protect(down))
      ]
      for (const lookup of lookups) {
        const Ask = () => Effect.andThen(Effect.orDie(lookup), Effect.fail(new Problem()))
        const client = yield* (yield* start("websocket", limited, { Ask }))(RpcPolicy.makeClient(Rpcs, Stock))
        for (let i = 0; i < 25; i++) assert.instanceOf(yield* Effect.flip(client.Ask()), Problem)
      }
      assert.strictEqual((yield* (yield* Api).breaker.stats).state, "Closed")
    }).pipe(Effect.provide(Services)))

  it.effect("a write that finds its socket closed is repeated, and one that was in flight is not", () =>
    Effect.gen(function*() {
      let runs = 0
      const sockets = new Set<Duplex>()
      const server = createServer().on("upgrade", (_, socket) => sockets.add(socket))
      const listening = yield* Layer.build(
        HttpRouter.serve(
          routes("websocket", limited, { Ask: () => ++runs === 1 ? Effect.never : Effect.succeed("written") }),
          { disableLogger: true, disableListenLog: true }
        ).pipe(Layer.provideMerge(NodeHttpServer.layer(() => server, { host: "127.0.0.1", port: 0 })))
      )
      const url = yield* Effect.provide(HttpServer.addressFormattedWith(Effect.succeed), listening)
      const retry = yield* Retry.make({ idempotent: false })
      const client = yield* connectedTo("websocket", url)(RpcPolicy.makeClient(Rpcs, retry))
      const inFlight = yield* Effect.forkChild(Effect.flip(client.Ask()))
      yield* eventually(() => runs === 1)
      for (const socket of sockets) socket.destroy()
      assert.strictEqual((yield* Fiber.join(inFlight))._tag, "RpcClientError")
      assert.strictEqual(yield* withTimePassing(client.Ask(), 20), "written")
      assert.strictEqual(runs, 2)
    }).pipe(Effect.provide([Services, Logger.layer([])])))

  it.effect("another server's refusal does not pass for this one's", () =>
    Effect.gen(function*() {
      const full = yield* Bulkhead.make({ name: "full", limit: 1 })
      yield* Effect.forkChild(full(Effect.never), { startImmediately: true })
      const further = yield* (yield* start("http", RpcPolicy.layer(Rpcs, full), {}))(bare)
      const client = yield* (yield* start("http", limited, { Ask: () => Effect.orDie(further.Ask()) }))(bare)
      assert.strictEqual(outcomeOf(yield* Effect.flip(client.Ask())), "Refused")
    }).pipe(Effect.provide(Services)))

  it.effect("the permit lasts through a Deferred answer, an uninterruptible handler and a finalizer", () =>
    Effect.gen(function*() {
      const done = yield* Deferred.make<string, Problem>()
      const handlers = [
        () => Effect.succeed(done),
        () => Rpc.uninterruptible(Deferred.await(done)),
        () => Effect.as(Effect.addFinalizer(() => Effect.exit(Deferred.await(done))), "")
      ]
      const limit = yield* Bulkhead.make({ name: "three", limit: 3 })
      const active = Effect.map(limit.stats, (stats) => stats.active)
      const calls = []
      for (const Ask of handlers) {
        const client = yield* (yield* start("websocket", RpcPolicy.layer(Rpcs, limit), { Ask }))(bare)
        calls.push(yield* Effect.forkChild(client.Ask()))
      }
      yield* until(active, (count) => count === 3)
      yield* Fiber.interruptAll(calls)
      assert.strictEqual(yield* until(active, (count) => count < 3), 2)
      yield* Deferred.succeed(done, "")
      yield* until(active, (count) => count === 0)
    }))

  it.effect("a client that stops reading is cut off after sendTimeout", () =>
    Effect.gen(function*() {
      const policy = RpcPolicy.layer(Rpcs, Api, { sendTimeout: "2 seconds" })
      const client = yield* (yield* start("websocket", policy, { Watch: () => Stream.range(1, 100) }))(bare)
      const unread = yield* client.Watch(undefined, { asQueue: true })
      yield* Queue.take(unread)
      yield* TestClock.adjust("1999 millis")
      assert.strictEqual(yield* activeIn(Api), 1)
      yield* TestClock.adjust("1 millis")
      assert.strictEqual(yield* freed(Api), 0)
      assert.strictEqual(outcomeOf(yield* Effect.flip(Stream.runDrain(Stream.fromQueue(unread)))), "Timeout")
    }).pipe(Effect.provide(Services)))

  it.effect("while the dependency observes, a client that stops reading is not cut off", () =>
    Effect.gen(function*() {
      yield* Api.update({ mode: "observe" })
      const client = yield* (yield* start("websocket", RpcPolicy.layer(Rpcs, Api, { sendTimeout: "2 seconds" }), {
        Watch: () => Stream.range(1, 100)
      }))(bare)
      const unread = yield* client.Watch(undefined, { asQueue: true })
      yield* Queue.take(unread)
      yield* TestClock.adjust("3 seconds")
      assert.strictEqual(yield* Stream.runCount(Stream.fromQueue(unread)), 99)
    }).pipe(Effect.provide(Services)))

  it.effect("a handler's own defect reaches the client as it would with no policy", () =>
    Effect.gen(function*() {
      const client = yield* (yield* start("http", limited, { Ask: () => Effect.die("bug") }))(bare)
      assert.strictEqual(yield* Effect.catchDefect(client.Ask(), Effect.succeed), "bug")
    }).pipe(Effect.provide([Services, Logger.layer([])])))

  it("a group without the middleware, or a bad option, is an error at once", () => {
    assert.throws(() => RpcPolicy.layer(RpcGroup.make(Rpc.make("Ping")), Api), /Add \.middleware/)
    assert.throws(() => RpcPolicy.layer(Rpcs, Api, { trustCallers: true } as never), /trustCaller/)
    assert.throws(() => RpcPolicy.makeClient(Rpcs, Stock, { propagate: 3 } as never), /propagate/)
  })
})
