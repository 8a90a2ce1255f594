import { NodeHttpServer } from "@effect/platform-node"
import { assert, it } from "@effect/vitest"
import { Context, Effect, Exit, Fiber, Latch, Layer, Scope, Stream } from "effect"
import { Dependency } from "effect-bulkhead"
import { Shutdown } from "effect-bulkhead/http"
import { HttpRouter, HttpServer, HttpServerRequest, HttpServerResponse } from "effect/http"
import { TestClock } from "effect/testing"
import { once } from "node:events"
import * as Http from "node:http"
import * as Http2 from "node:http2"
import { type AddressInfo, connect } from "node:net"
import { text } from "node:stream/consumers"
import { defectOf, observed, start, stateOf } from "../../support.ts"
import { call, eventually, open, read, until, withTimePassing } from "../support.ts"
import { outcomeOf } from "./support.ts"

const address = { host: "127.0.0.1", port: 0 }
const times = { delay: "5 seconds", drain: "15 seconds" } as const
const ok = HttpServerResponse.text("ok")
const Hello = HttpRouter.add("GET", "/", ok)

const endless = (contentType: string) =>
  HttpServerResponse.stream(Stream.encodeText(Stream.concat(Stream.make("data: 1\n\n"), Stream.never)), { contentType })

const Endless = Layer.merge(
  HttpRouter.add("*", "/events", endless("text/event-stream")),
  HttpRouter.add("GET", "/export", endless("text/csv"))
)

type NodeServer = Http.Server | Http2.Http2Server

const served = <A, E, R>(routes: Layer.Layer<A, E, R>, server: NodeServer) =>
  HttpRouter.serve(routes, { disableLogger: true, disableListenLog: true }).pipe(
    Layer.provideMerge(NodeHttpServer.layer(() => server, address))
  )

/** Builds the program. `stop` starts to close it, and returns the fiber that does. */
const launch = Effect.fnUntraced(function*<E, R>(
  app: (server: NodeServer) => Layer.Layer<HttpServer.HttpServer, E, R>,
  options: Shutdown.Options = times,
  server: NodeServer = Http.createServer()
) {
  const scope = yield* Scope.make()
  const close = Scope.close(scope, Exit.void)
  yield* Effect.addFinalizer(() => Effect.interruptible(withTimePassing(close, 60_000)))
  const context = yield* Layer.buildWithScope(Shutdown.layer(server, options)(app(server)), scope)
  const url = HttpServer.formatAddress(Context.get(context, HttpServer.HttpServer).address)
  return { url, server, stop: Effect.forkDetach(close, { startImmediately: true }) }
})

const launchRoutes = <E, R>(routes: Layer.Layer<never, E, R>, options?: Shutdown.Options) =>
  launch((server) => served(routes, server), options)

/** A connection on which the test writes requests itself. */
const rawConnection = Effect.fnUntraced(function*(server: NodeServer) {
  const accepted = once(server, "connection")
  const socket = connect((server.address() as AddressInfo).port, address.host)
  yield* Effect.addFinalizer(() => Effect.sync(() => socket.destroy()))
  yield* Effect.promise(() => accepted)
  const seen = { text: "", closed: false }
  socket.setEncoding("latin1").on("data", (chunk) => seen.text += chunk).on("close", () => seen.closed = true)
  const get = (path: string, headers = "") => socket.write(`GET ${path} HTTP/1.1\r\nHost: test\r\n${headers}\r\n`)
  return Object.assign(seen, { get, socket })
})

/** A route that waits until it is released. */
const holding = () => {
  const latch = Latch.makeUnsafe()
  const state = { started: 0, release: latch.open }
  const wait = Effect.suspend(() => (state.started++, latch.await))
  return Object.assign(state, { wait, Route: HttpRouter.add("GET", "/hold", Effect.as(wait, ok)) })
}

it.effect("fails readiness first, serves through the delay, and then stops listening", () =>
  Effect.gen(function*() {
    const { stop, url } = yield* launchRoutes(Hello)
    const keepAlive = { headers: { connection: "keep-alive" } }
    assert.strictEqual((yield* call(`${url}/ready?probe=1`)).status, 200)
    assert.strictEqual((yield* call(`${url}/readyz`)).status, 404)
    assert.strictEqual((yield* call(url, keepAlive)).headers.connection, "keep-alive")

    const stopping = yield* stop
    yield* TestClock.adjust(4999)
    assert.strictEqual((yield* call(`${url}/ready`)).status, 503)
    const late = yield* call(url, keepAlive)
    assert.deepStrictEqual([late.text, late.headers.connection], ["ok", "close"])

    yield* TestClock.adjust(1)
    yield* Fiber.join(stopping)
    assert.strictEqual(yield* Effect.promise(() => outcomeOf(url)), "ECONNREFUSED")
  }))

it.effect("is not ready until the whole program has started", () =>
  Effect.gen(function*() {
    const server = Http.createServer()
    const warmUp = holding()
    const app = () => Layer.provideMerge(Layer.effectDiscard(warmUp.wait), served(Hello, server))
    const launching = yield* start(launch(app, { readinessPath: "/health/ready" }, server))
    yield* eventually(() => warmUp.started === 1)
    const probe = call(`http://127.0.0.1:${(server.address() as AddressInfo).port}/health/ready`)
    assert.strictEqual((yield* probe).status, 503)
    yield* warmUp.release
    yield* Fiber.join(launching)
    assert.strictEqual((yield* probe).status, 200)
  }))

it.effect("keeps dependencies and background work open for the handlers, in an order that would close them first", () =>
  Effect.gen(function*() {
    class Db extends Dependency.Service<Db>()("db", { bulkhead: { limit: 1 } }) {}
    const events: Array<string> = []
    const note = (event: string) => Effect.sync(() => void events.push(event))
    const hold = holding()
    const Route = HttpRouter.add("GET", "/", hold.wait.pipe(Effect.andThen(Db.protect(note("query"))), Effect.as(ok)))
    const Background = Layer.effectDiscard(Effect.addFinalizer(() => Effect.andThen(Db.drain, note("closed"))))
    const { stop, url } = yield* launch((server) =>
      Background.pipe(Layer.provideMerge(served(Route, server)), Layer.provide(Db.layer))
    )
    const accepted = yield* start(call(url))
    yield* eventually(() => hold.started === 1)
    const stopping = yield* stop
    yield* TestClock.adjust("19 seconds")
    yield* hold.release
    assert.strictEqual((yield* Fiber.join(accepted)).text, "ok")
    yield* Fiber.join(stopping)
    assert.deepStrictEqual(events, ["query", "closed"])
  }))

it.effect("answers a request that arrives on an idle connection as the server closes, and does not wait for the others", () =>
  Effect.gen(function*() {
    const { server, stop } = yield* launchRoutes(Hello)
    const [reused, idle, unused] = yield* Effect.replicateEffect(rawConnection(server), 3)
    for (const connection of [reused, idle]) connection.get("/")
    yield* eventually(() => reused.text.endsWith("ok") && idle.text.endsWith("ok"))

    const stopping = yield* stop
    yield* TestClock.adjust(5999)
    assert.isFalse(server.listening)
    reused.get("/")
    yield* eventually(() => reused.closed)
    assert.match(reused.text, /ok[^]*Connection: close[^]*ok$/)

    const before = yield* Effect.clockWith((clock) => clock.currentTimeMillis)
    yield* withTimePassing(Fiber.join(stopping), 20)
    assert.isBelow((yield* Effect.clockWith((clock) => clock.currentTimeMillis)) - before, 10_000)
    yield* eventually(() => idle.closed && unused.closed)
  }))

it.effect("answers every pipelined request that it starts", () =>
  Effect.gen(function*() {
    const hold = holding()
    const { server, stop } = yield* launchRoutes(hold.Route)
    const connection = yield* rawConnection(server)
    connection.get("/hold")
    connection.get("/hold")
    yield* eventually(() => hold.started === 2)
    yield* stop
    connection.get("/hold")
    yield* eventually(() => hold.started === 3)
    yield* hold.release
    yield* eventually(() => connection.closed)
    assert.deepStrictEqual(connection.text.match(/(?<=Connection: )\S+/g), ["keep-alive", "keep-alive", "close"])
  }))

it.effect("sends all of a long response to a client that reads it late", () =>
  Effect.gen(function*() {
    const body = "x".repeat(16_000_000)
    const { stop, url } = yield* launchRoutes(HttpRouter.add("GET", "/", HttpServerResponse.text(body)))
    const response = yield* (yield* open(url)).head
    yield* stop
    yield* TestClock.adjust("19 seconds")
    assert.strictEqual((yield* read(response)).text.length, body.length)
  }))

it.effect("when the drain is over, ends event streams cleanly, breaks off other responses, and closes", () =>
  observed(({ logs }) =>
    Effect.gen(function*() {
      const hold = holding()
      const { stop, url } = yield* launchRoutes(Layer.merge(Endless, hold.Route))
      const follow = Effect.fnUntraced(function*(method: string, path: string) {
        const response = yield* (yield* open(url + path, { method })).head
        return yield* start(Effect.promise(() => text(response).catch(({ code }) => code)))
      })
      const clients = [
        yield* follow("GET", "/events"),
        yield* follow("POST", "/events"),
        yield* follow("GET", "/export"),
        yield* start(Effect.promise(() => outcomeOf(`${url}/hold`)))
      ]
      yield* eventually(() => hold.started === 1)

      const stopping = yield* stop
      yield* TestClock.adjust(19_999)
      assert.strictEqual(stateOf(stopping), "pending")
      yield* TestClock.adjust(1)
      yield* Fiber.join(stopping)
      assert.deepStrictEqual(yield* Fiber.joinAll(clients), ["data: 1\n\n", "ECONNRESET", "ECONNRESET", "ECONNRESET"])
      assert.deepStrictEqual(logs, ["Warn Shutdown cut off 3 unfinished request(s) after a drain of 15s."])
    })
  ))

it.effect("keeps a WebSocket through the drain, and then closes it as going away", () =>
  Effect.gen(function*() {
    const upgrade = Effect.gen(function*() {
      const socket = yield* (yield* HttpServerRequest.HttpServerRequest).upgrade
      yield* socket.reader
      return yield* Effect.never
    })
    const { server, stop } = yield* launchRoutes(HttpRouter.add("GET", "/", upgrade))
    const connection = yield* rawConnection(server)
    const key = Buffer.alloc(16).toString("base64")
    connection.get(
      "/",
      `Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: ${key}\r\n`
    )
    yield* eventually(() => connection.text.includes("101"))
    const stopping = yield* stop
    yield* TestClock.adjust(19_999)
    assert.strictEqual(stateOf(stopping), "pending")
    yield* TestClock.adjust(1)
    yield* eventually(() => connection.closed)
    assert.strictEqual(Buffer.from(connection.text, "latin1").readUInt16BE(connection.text.length - 2), 1001)
    yield* Fiber.join(stopping)
  }))

it.effect("finishes the requests of an HTTP/2 session, and closes it", () =>
  Effect.gen(function*() {
    const hold = holding()
    const { stop, url } = yield* launch((server) => served(hold.Route, server), times, Http2.createServer())
    const session = Http2.connect(url)
    yield* Effect.addFinalizer(() => Effect.sync(() => session.destroy()))
    const get = (path: string) => Effect.promise(() => text(session.request({ ":path": path })))
    assert.strictEqual(yield* get("/ready"), "ready")
    const accepted = yield* start(get("/hold"))
    yield* eventually(() => hold.started === 1)
    const stopping = yield* stop
    assert.strictEqual(yield* get("/ready"), "leaving")
    yield* TestClock.adjust("19 seconds")
    yield* hold.release
    assert.strictEqual(yield* Fiber.join(accepted), "ok")
    yield* Fiber.join(stopping)
  }))

it.effect("over HTTP/2 too, an event stream ends cleanly and a download does not pass for whole", () =>
  Effect.gen(function*() {
    const { stop, url } = yield* launch((server) => served(Endless, server), times, Http2.createServer())
    const session = Http2.connect(url).on("error", () => {})
    yield* Effect.addFinalizer(() => Effect.sync(() => session.destroy()))
    const streams = ["/events", "/export"].map((path) => session.request({ ":path": path }))
    const bodies = Promise.all(streams.map((stream) => text(stream).catch(({ code }) => code)))
    yield* Effect.promise(() => Promise.all(streams.map((stream) => once(stream, "response"))))
    yield* stop
    yield* TestClock.adjust("20 seconds")
    assert.deepStrictEqual(yield* Effect.promise(() => bodies), ["data: 1\n\n", "ERR_HTTP2_STREAM_ERROR"])
  }))

it.effect("with default options, closes at once under a test clock and leaves no signal listener", () =>
  Effect.gen(function*() {
    const before = process.listenerCount("SIGTERM")
    const { server, stop } = yield* launchRoutes(Hello, {})
    yield* rawConnection(server)
    yield* Fiber.join(yield* stop)
    assert.strictEqual(process.listenerCount("SIGTERM"), before)
  }))

it.live("manage returns a function that stops the server once, and closes after the last request", () =>
  Effect.gen(function*() {
    const events: Array<string> = []
    const held: Array<Http.ServerResponse> = []
    const server = Http.createServer((_, response) => held.push(response)).listen(0, address.host)
    const stop = Shutdown.manage(server, { drain: "1 hour", close: () => events.push("closed") })
    yield* eventually(() => server.listening)
    const accepted = yield* start(call(`http://127.0.0.1:${(server.address() as AddressInfo).port}`))
    yield* until(Effect.sync(() => held.length), Boolean)
    const stopped = Promise.all([stop(), stop()])
    yield* eventually(() => !server.listening)
    held[0].end("ok", () => events.push("answered"))
    assert.strictEqual((yield* Fiber.join(accepted)).text, "ok")
    yield* Effect.promise(() => stopped)
    assert.deepStrictEqual(events, ["answered", "closed"])
  }))

it.effect("a program that is wired wrongly fails to start, and is told why", () =>
  Effect.gen(function*() {
    const failureOf = <A, E>(app: Layer.Layer<A, E>) => defectOf(Effect.scoped(Layer.build(app)))
    const other = served(Hello, Http.createServer()).pipe(Shutdown.layer(Http.createServer()))
    assert.include(yield* failureOf(other), "Pass the same one to both")

    const server = Http.createServer()
    const inside = HttpRouter.serve(Hello).pipe(
      Layer.provide(NodeHttpServer.layer(() => server, address).pipe(Shutdown.layer(server)))
    )
    assert.include(yield* failureOf(inside), "must be around HttpRouter.serve")
    assert.isFalse(server.listening)
  }))

it("bad arguments are refused at once", () => {
  const server = Http.createServer()
  assert.throws(() => Shutdown.layer(Http.createServer as never), /needs a Node server/)
  assert.throws(() => Shutdown.layer(server, { readinessPath: "ready" as never }), /readinessPath: expected a path/)
  assert.throws(() => Shutdown.layer(server, { delay: -1 }), /delay: expected a duration/)
  assert.throws(() => Shutdown.layer(server, { deadline: "10 seconds" }), /more than delay and drain together \(20s\)/)
  assert.throws(() => Shutdown.manage(server, { close: Promise.resolve() as never }), /must be a function/)
})
