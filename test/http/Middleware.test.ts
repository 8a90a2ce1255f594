import { assert, describe, it } from "@effect/vitest"
import { Context, Duration, Effect, Layer, ManagedRuntime } from "effect"
import { Bulkhead, CircuitBreaker, Dependency, Execution, Guard, LoadShedder, Policy } from "effect-bulkhead"
import { Middleware } from "effect-bulkhead/http"
import * as Promises from "effect-bulkhead/promise"
import express from "express"
import Fastify from "fastify"
import { once } from "node:events"
import * as Http from "node:http"
import { type AddressInfo, connect } from "node:net"
import { Readable } from "node:stream"
import { start } from "../support.ts"
import { burn, burst, untilRefused } from "./load.ts"
import { call, eventually, open, read, until } from "./support.ts"

/** Gives a body to send, or takes the response over by returning nothing. */
type Handler = (response: Http.ServerResponse) => Promise<string | void>

const frameworks = {
  Express: async (middleware: Middleware.Middleware, handler: Handler) => {
    const app = express().set("env", "test").use(middleware).use(express.json()).all("/", async (_, response) => {
      const body = await handler(response)
      if (body !== undefined) response.send(body)
    })
    return Http.createServer(app)
  },
  Fastify: async (middleware: Middleware.Middleware, handler: Handler) => {
    const app = Fastify().addHook("onRequest", middleware)
    app.all("/", async (_, reply) => await handler(reply.raw) ?? reply.hijack())
    await app.ready()
    return app.server
  }
}

const bulkheadOfOne = Bulkhead.make({ name: "api", limit: 1, drain: 0 })

/** A handler that ends when the test says so. */
const manual = () => {
  const running: Array<{ finish(body: string): void; fail(error: Error): void }> = []
  const handler: Handler = () => new Promise((finish, fail) => running.push({ finish, fail }))
  return { running, handler, started: (count: number) => eventually(() => running.length === count) }
}

const dependency = Effect.fnUntraced(
  function*(options: Pick<Dependency.Options, "timeout" | "retry" | "idempotent" | "mode">) {
    class Api extends Dependency.Service<Api>()("api", { bulkhead: { limit: 1 }, drain: 0, ...options }) {}
    return Context.get(yield* Layer.build(Api.layer), Api)
  }
)

describe.each(Object.entries(frameworks))("%s", (name, make) => {
  const serve = Effect.fnUntraced(function*(middleware: Middleware.Middleware, handler: Handler) {
    const server = yield* Effect.promise(() => make(middleware, handler))
    yield* Effect.acquireRelease(
      Effect.promise(() => once(server.listen(0, "127.0.0.1"), "listening")),
      () => Effect.sync(() => server.close().closeAllConnections())
    )
    return `http://127.0.0.1:${(server.address() as AddressInfo).port}`
  })
  const freed = (bulkhead: Pick<Bulkhead.Bulkhead, "stats">) => until(bulkhead.stats, ({ active }) => active === 0)

  it.live("a trusted caller's deadline, priority and key apply, and the middleware's own key comes first", () =>
    Effect.gen(function*() {
      const seen: Array<string> = []
      const note = Effect.map(
        Execution.current,
        ({ key, priority, remaining }) => seen.push(`${key} ${priority} ${Duration.isFinite(remaining)}`)
      )
      const policy = Policy.make((work) => Effect.andThen(note, work))
      const headers = { "grpc-timeout": "1M", baggage: "effect-bulkhead.key=acme,effect-bulkhead.priority=low" }
      for (const options of [{}, { trustCaller: true }, { trustCaller: true, key: () => "own" }]) {
        yield* call(yield* serve(Middleware.make(policy, options), async () => "ok"), { headers })
      }
      assert.deepStrictEqual(seen, ["undefined normal false", "acme low true", "own low true"])

      const bulkhead = yield* bulkheadOfOne
      const { handler, running } = manual()
      const url = yield* serve(Middleware.make(bulkhead, { trustCaller: true }), handler)
      assert.strictEqual((yield* call(url, { headers: { "grpc-timeout": "200m" } })).status, 504)
      assert.strictEqual((yield* bulkhead.stats).active, running.length)
      for (const each of running) each.finish("late")
      yield* freed(bulkhead)
    }))

  it.live("a handler's own calls have its request's key and priority, until the response has ended", () =>
    Effect.gen(function*() {
      const seen: Array<string> = []
      const Note = Guard.define("note", {
        reasons: {},
        make: () => ({ decide: ({ key, priority }) => (seen.push(`${key} ${priority}`), Guard.admit()) })
      })
      const stock = Promises.dependency("stock", { guards: [Note()] })
      yield* Effect.addFinalizer(() => Effect.promise(stock.close))
      const ask = (options?: { key: string }) => stock.run(async () => {}, options)
      const bulkhead = yield* Bulkhead.make({ name: "api", limit: 1, queue: { size: 1, maxWait: "1 minute" } })
      const url = yield* serve(Middleware.make(bulkhead, { trustCaller: true }), async (response) => {
        await ask()
        await ask({ key: "own" })
        response.end()
        await ask()
      })
      const baggage = "effect-bulkhead.key=acme,effect-bulkhead.priority=low"
      yield* call(url, { headers: { baggage } })
      yield* call(url)
      assert.deepStrictEqual(
        seen,
        ["acme low", "own low", "undefined normal", "undefined normal", "own normal", "undefined normal"]
      )

      // The second request is started by the end of the first, whose key must not stick to it.
      seen.length = 0
      const { handler, running, started } = manual()
      const queued = yield* serve(
        Middleware.make(bulkhead, { trustCaller: true }),
        (response) => ask().then(() => handler(response))
      )
      yield* start(call(queued, { headers: { baggage } }))
      yield* started(1)
      yield* start(call(queued))
      yield* until(bulkhead.stats, ({ queued }) => queued === 1)
      running[0].finish("done")
      yield* started(2)
      running[1].finish("done")
      assert.deepStrictEqual(seen, ["acme low", "undefined normal"])
    }))

  it.live("a request beyond the limit gets 503 with Retry-After, and the permit comes back with the response", () =>
    Effect.gen(function*() {
      class Api extends Dependency.Service<Api>()("api", { bulkhead: { limit: 1 } }) {}
      const runtime = ManagedRuntime.make(Api.layer)
      yield* Effect.addFinalizer(() => runtime.disposeEffect)
      const { handler, running, started } = manual()
      const url = yield* serve(Middleware.make(Api, { runtime }), handler)
      const first = yield* open(url)
      yield* started(1)
      const second = yield* call(url)
      assert.deepInclude(second.headers, { "retry-after": "1", "content-type": "application/problem+json" })
      assert.include(JSON.parse(second.text), { status: second.status, title: "Service Unavailable" })
      running[0].finish("done")
      assert.include(yield* Effect.flatMap(first.head, read), { status: 200, text: "done" })
      yield* start(call(url))
      yield* started(2)
      running[1].finish("done")
    }))

  it.live.each(["finishes", "throws"])(
    "a client that hangs up frees no permit until its handler %s",
    (ending) =>
      Effect.gen(function*() {
        const bulkhead = yield* bulkheadOfOne
        const { handler, running, started } = manual()
        const url = yield* serve(Middleware.make(bulkhead), handler)
        const client = yield* open(url)
        yield* started(1)
        yield* client.disconnect
        yield* until(bulkhead.stats, ({ abandoned }) => abandoned === 1)
        assert.strictEqual((yield* call(url)).status, 503)
        if (ending === "throws") running[0].fail(new Error("late"))
        else running[0].finish("late")
        yield* freed(bulkhead)
      })
  )

  it.live("nor does one that hangs up on pipelined requests", () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "api", limit: 3 })
      const { handler, running, started } = manual()
      const { port } = new URL(yield* serve(Middleware.make(bulkhead), handler))
      const socket = connect(Number(port), "127.0.0.1")
      socket.write("GET / HTTP/1.1\r\nHost: test\r\n\r\n".repeat(3))
      yield* started(3)
      socket.destroy()
      assert.strictEqual((yield* until(bulkhead.stats, ({ abandoned }) => abandoned === 3)).active, 3)
      for (const handler of running) handler.finish("late")
      yield* freed(bulkhead)
    }))

  it.live("a client that hangs up leaves the queue, and its handler never starts", () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "api", limit: 1, queue: { size: 1, maxWait: "1 minute" } })
      const { handler, running, started } = manual()
      const url = yield* serve(Middleware.make(bulkhead), handler)
      yield* open(url)
      yield* started(1)
      const waiter = yield* open(url)
      yield* until(bulkhead.stats, ({ queued }) => queued === 1)
      yield* waiter.disconnect
      yield* until(bulkhead.stats, ({ queued }) => queued === 0)
      running[0].finish("done")
      yield* freed(bulkhead)
      assert.lengthOf(running, 1)
    }))

  it.live("a streamed response keeps its permit until it ends", () =>
    Effect.gen(function*() {
      const bulkhead = yield* bulkheadOfOne
      let streamed: Http.ServerResponse
      const url = yield* serve(Middleware.make(bulkhead), async (response) => void (streamed = response).write("a"))
      const head = yield* (yield* open(url)).head
      assert.strictEqual((yield* call(url)).status, 503)
      streamed!.end("b")
      assert.strictEqual((yield* read(head)).text, "ab")
      yield* freed(bulkhead)
    }))

  it.live.each<[string, Middleware.Options, Handler]>([
    ["a piped stream", {}, async (response) => void new Readable({ read() {} }).pipe(response).write("a")],
    ["a handler that falls silent", { abandonAfter: 20 }, async (response) => void response.write("a")],
    ["an event stream", {}, async (to) => void to.writeHead(200, { "Content-Type": "text/event-stream" }).write("a")]
  ])(
    "%s gives its permit back when the client has gone, although it never ends",
    ([, options, handler]) =>
      Effect.gen(function*() {
        const bulkhead = yield* bulkheadOfOne
        const client = yield* open(yield* serve(Middleware.make(bulkhead, options), handler))
        yield* client.head
        assert.strictEqual((yield* bulkhead.stats).active, 1)
        yield* client.disconnect
        yield* freed(bulkhead)
      })
  )

  it.live("a client that stops reading is cut off", () =>
    Effect.gen(function*() {
      const bulkhead = yield* bulkheadOfOne
      const chunk = Buffer.alloc(1 << 20)
      const endless: Handler = async (response) =>
        void new Readable({
          read() {
            this.push(chunk)
          }
        }).pipe(response)
      const head = yield* (yield* open(yield* serve(Middleware.make(bulkhead, { sendTimeout: 30 }), endless))).head
      head.on("error", () => {})
      assert.strictEqual((yield* freed(bulkhead)).active, 0)
    }))

  it.live("while the dependency observes, a client that stops reading is not cut off", () =>
    Effect.gen(function*() {
      const api = yield* dependency({ mode: "observe" })
      const chunks = Array(32).fill(Buffer.alloc(1 << 20))
      const long: Handler = async (response) => void Readable.from(chunks).pipe(response)
      const head = yield* (yield* open(yield* serve(Middleware.make(api, { sendTimeout: 10 }), long))).head
      yield* Effect.sleep(200)
      assert.strictEqual((yield* read(head)).text.length, 32 << 20)
    }))

  it.live.each(["sends", "throws"])(
    "a timeout answers 504, and the handler keeps its permit until it %s",
    (ending) =>
      Effect.gen(function*() {
        const api = yield* dependency({ timeout: 30 })
        const { handler, running, started } = manual()
        const url = yield* serve(Middleware.make(api), handler)
        assert.strictEqual((yield* call(url)).status, 504)
        assert.strictEqual((yield* call(url)).status, 503)
        yield* started(1)
        if (ending === "throws") running[0].fail(new Error("late"))
        else running[0].finish("late")
        yield* freed(api.bulkhead)
      })
  )

  it.live("an upload that stalls gives its permit back at the timeout", () =>
    Effect.gen(function*() {
      const api = yield* dependency({ timeout: 30 })
      const url = yield* serve(Middleware.make(api), async () => "ok")
      const headers = { "content-type": "application/json", "content-length": 100, connection: "keep-alive" }
      const { head } = yield* open(url, { method: "POST", headers })
      assert.strictEqual((yield* head).statusCode, 504)
      yield* freed(api.bulkhead)
    }))

  it.live("a handler runs once, whatever the retry says", () =>
    Effect.gen(function*() {
      const api = yield* dependency({ retry: { times: 2 }, idempotent: true })
      let runs = 0
      const url = yield* serve(Middleware.make(api), () => Promise.reject(new Error(`run ${++runs}`)))
      assert.strictEqual((yield* call(url)).status, 500)
      yield* freed(api.bulkhead)
      assert.strictEqual(runs, 1)
    }))

  it.live.each(["stays", "has gone"])(
    "a streaming handler that fails ends its permit, if the client %s",
    (state) =>
      Effect.gen(function*() {
        const bulkhead = yield* bulkheadOfOne
        const { handler, running } = manual()
        let isClosed = false
        const url = yield* serve(Middleware.make(bulkhead), (response) => {
          response.on("close", () => isClosed = true).write("a")
          // Fastify leaves a response that was written to directly for its handler to clean up.
          return handler(response).catch((error) =>
            name === "Express" ? Promise.reject(error) : void response.destroy()
          )
        })
        const client = yield* open(url)
        ;(yield* client.head).on("error", () => {})
        if (state === "has gone") yield* Effect.andThen(client.disconnect, eventually(() => isClosed))
        assert.strictEqual((yield* call(url)).status, 503)
        running[0].fail(new Error("midway"))
        yield* freed(bulkhead)
      })
  )

  it.live("errors of the handler open a breaker, and 404s do not", () =>
    Effect.gen(function*() {
      const breaker = yield* CircuitBreaker.make({ name: "api" })
      const url = yield* serve(Middleware.make(breaker), () => Promise.reject(new Error("down")))
      for (let count = 0; count < 25; count++) assert.strictEqual((yield* call(`${url}/nowhere`)).status, 404)
      yield* until(call(url), ({ status }) => status === 503)
    }))

  it.live("the key comes from the request, and a bad priority goes to the error handler", () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "api", limit: 5, perKey: { limit: 1 }, drain: 0 })
      const { handler, started } = manual()
      const url = yield* serve(
        Middleware.make(bulkhead, {
          key: ({ headers }) => headers.tenant,
          priority: ({ headers }) => headers.urgency as "low" | undefined
        }),
        handler
      )
      yield* open(url, { headers: { tenant: "a" } })
      yield* open(url, { headers: { tenant: "b" } })
      yield* started(2)
      assert.strictEqual((yield* call(url, { headers: { tenant: "a" } })).status, 503)
      const bad = yield* call(url, { headers: { urgency: "utmost" } })
      assert.strictEqual(bad.status, 500)
      assert.include(bad.text, "utmost")
    }))

  it.live("a limit engages for handlers that never wait", () =>
    Effect.gen(function*() {
      const url = yield* serve(Middleware.make(yield* bulkheadOfOne), async () => (burn(10), "ok"))
      assert.sameMembers([...new Set(yield* burst(url, 40, "new"))], [200, 503])
    }))

  it.live("overload is shed, but never a call that an admitted handler makes", () =>
    Effect.gen(function*() {
      const inner = yield* LoadShedder.make({ name: "inner" })
      const url = yield* serve(Middleware.make(yield* LoadShedder.make({ name: "api" })), async () => {
        await Promise.resolve(burn(10))
        return Effect.runPromise(inner(Effect.succeed("ok")))
      })
      assert.strictEqual((yield* untilRefused(url)).status, 503)
      assert.include(yield* inner.stats, { admitted: 0, rejected: 0 })
    }))
})

it("a missing runtime is a compile error, and a wrong option an error at once", () => {
  class Api extends Dependency.Service<Api>()("api", { shed: {} }) {}
  // @ts-expect-error The class needs a runtime that has its layer.
  assert.throws(() => Middleware.make(Api, { key: "x-tenant" }), "key: expected a function of the request")
  // @ts-expect-error This runtime has not.
  Middleware.make(Api, { runtime: ManagedRuntime.make(Layer.empty) })
  // @ts-expect-error The same.
  Middleware.make(Api)
})
