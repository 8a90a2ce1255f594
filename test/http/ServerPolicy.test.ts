import { assert, it } from "@effect/vitest"
import { Cause, Context, Effect, Fiber, Latch, Layer, Schema, Stream } from "effect"
import { Bulkhead, CircuitBreaker, Dependency, Hedge, Policy, RateLimit, Retry, Status, Timeout } from "effect-bulkhead"
import { FleetBulkhead } from "effect-bulkhead/fleet"
import { ServerPolicy, StatusRoute } from "effect-bulkhead/http"
import { FakeDependency } from "effect-bulkhead/testing"
import { HttpRouter, HttpServerRequest, HttpServerResponse } from "effect/http"
import { RateLimiter } from "effect/persistence"
import { TestClock } from "effect/testing"
import { request } from "node:http"
import { connect } from "node:net"
import { Readable } from "node:stream"
import { observed, start } from "../support.ts"
import { call, eventually, open, read, serve, until, withTimePassing } from "./support.ts"

const ok = HttpServerResponse.text("ok")
const queue = { size: 10, maxWait: "Infinity" } as const
const POST = { method: "POST" }
const bytes = (text: string) => new TextEncoder().encode(text)

const serveWith = <S extends ServerPolicy.Source, E>(
  policy: S,
  handler: Effect.Effect<HttpServerResponse.HttpServerResponse, E, HttpServerRequest.HttpServerRequest>,
  options?: ServerPolicy.Options
) => serve(HttpRouter.add("*", "/*", handler).pipe(Layer.provide(ServerPolicy.layer(policy, options))))

it.live("a full group of routes answers 503 with no internal names, and other routes answer", () =>
  Effect.gen(function*() {
    class Secret extends Dependency.Service<Secret>()("secret-name", { bulkhead: { limit: 1 } }) {}
    const work = yield* FakeDependency.make()
    const group = Layer.mergeAll(
      HttpRouter.add("GET", "/a", Effect.as(work.call, ok)),
      HttpRouter.add("POST", "/b", ok)
    )
    const routes = Layer.mergeAll(Layer.provide(group, ServerPolicy.layer(Secret)), HttpRouter.add("GET", "/c", ok))
    const url = yield* Effect.provide(serve(routes), yield* Layer.build(Secret.layer))
    const first = yield* start(call(`${url}/a`))
    yield* until(work.running, (running) => running === 1)
    const refused = yield* call(`${url}/b`, POST)
    assert.include(refused.headers, { "content-type": "application/problem+json", "retry-after": "1" })
    assert.include(JSON.parse(refused.text), { status: 503, title: "Service Unavailable" })
    assert.notInclude(JSON.stringify(refused), "secret")
    assert.strictEqual((yield* call(`${url}/c`)).status, 200)
    yield* work.finish
    assert.deepStrictEqual([refused.status, (yield* Fiber.join(first)).status], [503, 200])
  }))

it.live("the permit lasts until a streamed body has been sent, however long its source takes", () =>
  Effect.gen(function*() {
    const bulkhead = yield* Bulkhead.make({ name: "route", limit: 1 })
    const more = yield* Latch.make()
    const body = Stream.concat(Stream.make(bytes("early, ")), Stream.fromEffect(Effect.as(more.await, bytes("late"))))
    const url = yield* serveWith(bulkhead, Effect.succeed(HttpServerResponse.stream(body)), { sendTimeout: 20 })
    const head = yield* (yield* open(url)).head
    yield* Effect.sleep(50)
    assert.strictEqual((yield* call(url)).status, 503)
    yield* more.open
    assert.strictEqual((yield* read(head)).text, "early, late")
    yield* until(bulkhead.stats, ({ active }) => active === 0)
  }))

const large = Buffer.alloc(48 << 20, "0123456789")
const headers = { "content-type": "text/plain", etag: "1" }
const longBodies = {
  "bytes": () => HttpServerResponse.uint8Array(large, { headers }),
  "raw text": () => HttpServerResponse.raw(large.toString(), { headers }),
  "a Stream": () => HttpServerResponse.stream(Stream.make(large), { headers }),
  "a Node stream": () => HttpServerResponse.raw(Readable.from([large]), { headers }),
  "a web stream": () => HttpServerResponse.raw(Readable.toWeb(Readable.from([large])), { headers })
}

for (const [kind, response] of Object.entries(longBodies)) {
  it.live(`a long body of ${kind} arrives whole, and a client that stops reading it is cut off`, () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "route", limit: 1 })
      const idle = until(bulkhead.stats, ({ active }) => active === 0)
      const patient = yield* serveWith(bulkhead, Effect.sync(response))
      const head = yield* (yield* open(patient)).head
      assert.strictEqual((yield* bulkhead.stats).active, 1)
      assert.include(head.headers, headers)
      assert.isTrue((yield* read(head)).text === large.toString())
      yield* idle

      const stalled = yield* (yield* open(yield* serveWith(bulkhead, Effect.sync(response), { sendTimeout: 50 }))).head
      yield* idle
      assert.strictEqual((yield* Effect.exit(read(stalled)))._tag, "Failure")
    }))
}

it.effect("a form arrives whole, and a client that stops reading it is cut off", () =>
  Effect.gen(function*() {
    const bulkhead = yield* Bulkhead.make({ name: "route", limit: 1 })
    const form = new FormData()
    form.set("file", new Blob([large]))
    const url = yield* serveWith(bulkhead, Effect.succeed(HttpServerResponse.formData(form)))
    const idle = until(bulkhead.stats, ({ active }) => active === 0)
    const received = yield* Effect.promise(async () => (await fetch(url)).formData())
    assert.strictEqual((received.get("file") as Blob).size, large.length)
    yield* idle
    const stalled = yield* (yield* open(url)).head
    yield* withTimePassing(idle, 30_000)
    assert.strictEqual((yield* Effect.exit(read(stalled)))._tag, "Failure")
  }))

it.effect("with no timeout, a client that drips its upload is cut off, and a steady or unread one is not", () =>
  Effect.gen(function*() {
    const bulkhead = yield* Bulkhead.make({ name: "route", limit: 1 })
    const reading = yield* Latch.make()
    let received = 0
    const handler = HttpServerRequest.HttpServerRequest.use(({ stream }) =>
      Effect.andThen(reading.await, Stream.runForEach(stream, ({ length }) => Effect.sync(() => received += length)))
    )
    const upload = request(yield* serveWith(bulkhead, Effect.as(handler, ok)), { ...POST, agent: false })
    yield* Effect.addFinalizer(() => Effect.sync(() => upload.destroy()))
    upload.on("error", () => {}).flushHeaders()
    const send = Effect.fnUntraced(function*(size: number) {
      const expected = received + size
      upload.write(Buffer.alloc(size))
      yield* eventually(() => received === expected || upload.destroyed)
      yield* TestClock.adjust("15 seconds")
    })
    yield* until(bulkhead.stats, ({ active }) => active === 1)
    yield* TestClock.adjust("2 minutes")
    yield* reading.open
    for (let i = 0; i < 8; i++) yield* send(10_000)
    assert.deepStrictEqual([received, (yield* bulkhead.stats).active], [80_000, 1])
    for (let i = 0; i < 4; i++) yield* send(1)
    yield* until(bulkhead.stats, ({ active }) => active === 0)
  }))

const pipeline = (url: string, requests: ReadonlyArray<string>) =>
  Effect.acquireRelease(
    Effect.sync(() => {
      const socket = connect(Number(new URL(url).port), "127.0.0.1").on("error", () => {})
      socket.write(requests.map((line) => `${line} HTTP/1.1\r\nHost: test\r\n\r\n`).join(""))
      return socket
    }),
    (socket) => Effect.sync(() => socket.destroy())
  )

const pipelined = {
  "HEADs": ["HEAD", Effect.succeed(ok)],
  "raw bodies": ["GET", Effect.succeed(HttpServerResponse.raw("ok"))],
  "idle streams": ["GET", Effect.succeed(HttpServerResponse.stream(Stream.never))],
  "handlers that wait": ["GET", Effect.never]
} as const

for (const [kind, [method, rest]] of Object.entries(pipelined)) {
  it.effect(`a connection that closes gives back the permits of its pipelined ${kind}`, () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "route", limit: 10, queue })
      let ended = 0
      const handler = HttpServerRequest.HttpServerRequest.use(({ url }) => url === "/first" ? Effect.never : rest)
      const route = HttpRouter.add(
        "*",
        "/*",
        Effect.andThen(
          Effect.addFinalizer(() => Effect.sync(() => ended++)),
          ServerPolicy.protect(bulkhead)(handler)
        )
      )
      const socket = yield* pipeline(yield* serve(route), ["GET /first", ...Array(14).fill(`${method} /rest`)])
      yield* until(bulkhead.stats, ({ admitted, queued }) => admitted + queued === 15)
      socket.destroy()
      yield* until(bulkhead.stats, ({ active, queued }) => active + queued === 0)
      yield* eventually(() => ended === 15)
    }))
}

it.effect("short responses that wait behind an endless one hold no permit", () =>
  Effect.gen(function*() {
    const bulkhead = yield* Bulkhead.make({ name: "route", limit: 10 })
    const raw = Effect.succeed(HttpServerResponse.raw("ok"))
    const url = yield* serveWith(
      bulkhead,
      HttpServerRequest.HttpServerRequest.use(({ url }) => url === "/first" ? Effect.never : raw)
    )
    yield* pipeline(url, ["GET /first", "HEAD /rest", "GET /rest"])
    assert.include(yield* until(bulkhead.stats, ({ succeeded }) => succeeded === 2), { active: 1 })
  }))

it.live("a body that is never sent is closed", () =>
  Effect.gen(function*() {
    const file = new Readable({ read() {} })
    const url = yield* serveWith(Policy.pipeline(), Effect.succeed(HttpServerResponse.raw(file)))
    assert.strictEqual((yield* call(url, { method: "HEAD" })).status, 200)
    yield* eventually(() => file.destroyed)
  }))

for (const uninterruptible of [false, true]) {
  it.live(`a client that disconnects leaves the queue at once (uninterruptible: ${uninterruptible})`, () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "route", limit: 1, queue })
      const work = yield* FakeDependency.make()
      const route = HttpRouter.add("GET", "/", Effect.as(work.call, ok), { uninterruptible })
      const url = yield* serve(Layer.provide(route, ServerPolicy.layer(bulkhead)))
      const running = yield* open(url)
      yield* until(work.running, (count) => count === 1)
      const waiting = yield* open(url)
      yield* until(bulkhead.stats, ({ queued }) => queued === 1)
      yield* waiting.disconnect
      yield* until(bulkhead.stats, ({ queued }) => queued === 0)
      yield* running.disconnect
      yield* until(bulkhead.stats, ({ interrupted }) => interrupted === 1)
      assert.strictEqual(yield* work.running, uninterruptible ? 1 : 0)
      yield* work.finishAll
      yield* until(bulkhead.stats, ({ active }) => active === 0)
      assert.strictEqual(yield* work.started, 1)
    }))
}

it.live("a dependency's rejection has Retry-After only for an idempotent method, and a timeout is 504", () =>
  Effect.gen(function*() {
    const bulkhead = yield* Bulkhead.make({ name: "route", limit: 5 })
    const breaker = yield* CircuitBreaker.make({ name: "inner", minimumCalls: 1, openFor: "1 hour" })
    yield* Effect.flip(breaker(Effect.fail("down")))
    const refused = breaker(Effect.succeed(ok))
    const routes = Layer.mergeAll(
      HttpRouter.add("*", "/refused", refused),
      HttpRouter.add("*", "/died", Effect.orDie(refused)),
      HttpRouter.add("*", "/slow", Effect.fail(new Cause.TimeoutError("inner"))),
      HttpRouter.add("*", "/broken", Effect.ensuring(refused, Effect.die("bug")))
    )
    for (const middleware of [ServerPolicy.layer(bulkhead), ServerPolicy.layerProblems]) {
      const url = yield* serve(Layer.provide(routes, middleware as Layer.Layer<never, never, HttpRouter.HttpRouter>))
      const get = yield* call(`${url}/refused`)
      const post = yield* call(`${url}/refused`, POST)
      assert.deepStrictEqual([get.status, post.status, post.headers["retry-after"]], [503, 503, undefined])
      assert.include(post.text, "may have taken effect")
      assert.closeTo(Number(get.headers["retry-after"]), 3600, 60)
      assert.strictEqual((yield* call(`${url}/died`)).status, 503)
      assert.strictEqual((yield* call(`${url}/broken`)).status, 500)
      const slow = yield* call(`${url}/slow`)
      assert.deepStrictEqual([slow.status, slow.headers["retry-after"]], [504, undefined])
      assert.notInclude(slow.text + get.text, "inner")
    }
  }))

it.live("a route's deadline travels into its dependencies, and a promise keeps the permit past the 504", () =>
  Effect.gen(function*() {
    const bulkhead = yield* Bulkhead.make({ name: "route", limit: 1 })
    const policy = Policy.pipeline(bulkhead, yield* Timeout.make(200))
    const work = yield* FakeDependency.make({ ignoresCancellation: true })
    const retry = yield* Retry.make({ idempotent: false })
    const noTimeToRetry = Effect.orElseSucceed(retry(Effect.fail({ retryAfter: "5 seconds" })), () => ok)
    assert.strictEqual((yield* call(yield* serveWith(policy, noTimeToRetry))).status, 200)
    const url = yield* serveWith(policy, Effect.as(work.call, ok))
    assert.strictEqual((yield* call(url)).status, 504)
    assert.include(yield* bulkhead.stats, { active: 1, abandoned: 1 })
    yield* work.finish
    yield* until(bulkhead.stats, ({ active }) => active === 0)
  }))

it.live("partition, key, weight and priority are chosen for each request", () =>
  Effect.gen(function*() {
    const bulkhead = yield* Bulkhead.make({
      name: "route",
      limit: 3,
      queue: { size: 1, maxWait: "Infinity" },
      partitions: { bulk: { max: 2, queue: 0 } },
      perKey: { limit: 2, queue: 1 }
    })
    const work = yield* FakeDependency.make()
    const url = yield* serveWith(({ headers, url }) =>
      bulkhead.with({
        key: headers.tenant,
        partition: url === "/bulk" ? "bulk" : undefined,
        weight: url === "/bulk" ? 2 : 1,
        priority: url === "/urgent" ? "high" : "normal"
      }), Effect.as(work.call, ok))
    const get = (path: string, tenant: string) => call(url + path, { headers: { tenant } })
    yield* start(get("/bulk", "a"))
    yield* until(bulkhead.stats, ({ active }) => active === 2)
    assert.strictEqual((yield* get("/bulk", "b")).status, 503)
    const displaced = yield* start(get("/", "a"))
    assert.include(yield* until(bulkhead.stats, ({ queued }) => queued === 1), { active: 2 })
    yield* start(get("/", "b"))
    yield* until(bulkhead.stats, ({ active }) => active === 3)
    const urgent = yield* start(get("/urgent", "c"))
    assert.strictEqual((yield* Fiber.join(displaced)).status, 503)
    assert.include((yield* bulkhead.stats).rejections, { PartitionFull: 1, Displaced: 1 })
    yield* work.finishAll
    yield* until(work.started, (started) => started === 3)
    yield* work.finishAll
    assert.strictEqual((yield* Fiber.join(urgent)).status, 200)
  }))

it.live("a drained route ends the connections that are kept alive", () =>
  Effect.gen(function*() {
    const bulkhead = yield* Bulkhead.make({ name: "route", limit: 0 })
    const keepAlive = call(yield* serveWith(bulkhead, Effect.succeed(ok)), { headers: { connection: "keep-alive" } })
    assert.strictEqual((yield* keepAlive).headers.connection, "keep-alive")
    yield* bulkhead.drain
    assert.strictEqual((yield* keepAlive).headers.connection, "close")
  }))

it.live("so does a drained dependency that has only a breaker", () =>
  Effect.gen(function*() {
    class Route extends Dependency.Service<Route>()("route", { breaker: {} }) {}
    const route = Context.get(yield* Layer.build(Route.layer), Route)
    const keepAlive = call(yield* serveWith(route, Effect.succeed(ok)), { headers: { connection: "keep-alive" } })
    yield* route.drain
    assert.strictEqual((yield* keepAlive).headers.connection, "close")
  }))

it.live("a rate limit says when to come back", () =>
  Effect.gen(function*() {
    const url = yield* serveWith(
      yield* RateLimit.make({ name: "route", limit: 1, window: "1 hour" }),
      Effect.succeed(ok)
    )
    assert.strictEqual((yield* call(url, POST)).status, 200)
    const { headers, status } = yield* call(url, POST)
    assert.strictEqual(status, 503)
    assert.closeTo(Number(headers["retry-after"]), 3600, 60)
  }).pipe(Effect.provide(Layer.provide(RateLimiter.layer, RateLimiter.layerStoreMemory))))

it.live("a GET is hedged, and a POST or an upgrade runs once", () =>
  Effect.gen(function*() {
    let runs = 0
    const handler = Effect.suspend(() => ++runs === 1 ? Effect.never : Effect.delay(Effect.succeed(ok), 30))
    const url = yield* serveWith(yield* Hedge.make({ delay: 5 }), handler)
    assert.deepStrictEqual([(yield* call(url)).status, runs], [200, 2])
    assert.deepStrictEqual([(yield* call(url, POST)).status, runs], [200, 3])
    const upgrade = { headers: { connection: "upgrade", upgrade: "echo" } }
    assert.deepStrictEqual([(yield* call(url, upgrade)).status, runs], [200, 4])
  }))

it.live("a GET does not make the calls in its handler idempotent", () =>
  Effect.gen(function*() {
    let charges = 0
    const retry = yield* Retry.make({ idempotent: false, baseDelay: 1 })
    const charge = retry(Effect.failSync(() => (charges++, new Cause.TimeoutError())))
    assert.strictEqual((yield* call(yield* serveWith(Policy.pipeline(), charge))).status, 504)
    assert.strictEqual(charges, 1)
  }))

it.live("bad requests cannot open a route's breaker, and failures can", () =>
  Effect.gen(function*() {
    const breaker = yield* CircuitBreaker.make({ name: "route", minimumCalls: 2 })
    const invalid = Effect.as(Schema.decodeUnknownEffect(Schema.Int)("x"), ok)
    assert.strictEqual((yield* call(yield* serveWith(breaker, invalid))).status, 400)
    const unimplemented = Effect.succeed(HttpServerResponse.empty({ status: 501 }))
    assert.strictEqual((yield* call(yield* serveWith(breaker, unimplemented))).status, 501)
    assert.strictEqual((yield* breaker.stats).failures, 0)
    const url = yield* serveWith(breaker, Effect.fail("broken"))
    for (const status of [500, 500, 503]) assert.strictEqual((yield* call(url)).status, status)
  }))

it.live("a 5xx response counts as a failure, is not retried, and holds its permit until it has been sent", () =>
  Effect.gen(function*() {
    const bulkhead = yield* Bulkhead.make({ name: "route", limit: 1 })
    const more = yield* Latch.make()
    const body = Stream.concat(Stream.make(bytes("so")), Stream.fromEffect(Effect.as(more.await, bytes("rry"))))
    const policy = Policy.pipeline(yield* Retry.make({ idempotent: false, baseDelay: 1 }), bulkhead)
    const url = yield* serveWith(policy, Effect.succeed(HttpServerResponse.stream(body, { status: 502 })))
    const head = yield* (yield* open(url)).head
    assert.strictEqual((yield* bulkhead.stats).active, 1)
    yield* more.open
    assert.include(yield* read(head), { status: 502, text: "sorry" })
    assert.include(yield* until(bulkhead.stats, ({ active }) => active === 0), { admitted: 1, failed: 1, rejected: 0 })
  }))

it.live("a lost lease is answered like a timeout", () =>
  Effect.gen(function*() {
    const lost = Effect.fail(new FleetBulkhead.LeaseLostError({ compartment: "api", detail: "no answer" }))
    const handler: Effect.Effect<HttpServerResponse.HttpServerResponse, never, HttpRouter.Provided> = lost.pipe(
      ServerPolicy.protect(Policy.pipeline())
    )
    const { headers, status } = yield* call(yield* serve(HttpRouter.add("GET", "/", handler)))
    assert.deepStrictEqual([status, headers["retry-after"]], [504, undefined])
  }))

it.live("a web handler holds the permit until its body has been read", () =>
  Effect.gen(function*() {
    const bulkhead = yield* Bulkhead.make({ name: "route", limit: 1 })
    const route = HttpRouter.add("GET", "/", Effect.sync(longBodies["a Stream"]).pipe(ServerPolicy.protect(bulkhead)))
    const { dispose, handler } = HttpRouter.toWebHandler(route, { disableLogger: true })
    const response = yield* Effect.promise(() => handler(new Request("http://127.0.0.1/")))
    assert.strictEqual((yield* bulkhead.stats).active, 1)
    assert.strictEqual((yield* Effect.promise(() => response.arrayBuffer())).byteLength, large.length)
    yield* until(bulkhead.stats, ({ active }) => active === 0)
    yield* Effect.promise(dispose)
  }))

it.live("the status route is read-only, and answers 200 while degraded", () =>
  observed(() =>
    Effect.gen(function*() {
      const breaker = yield* CircuitBreaker.make({ name: `<b>"delivery"` })
      yield* breaker.forceOpen
      const url = yield* serve(StatusRoute.layer())
      const { headers, status, text } = yield* call(`${url}/status`)
      assert.deepStrictEqual([status, headers["content-type"]], [200, "application/json"])
      const decoded = yield* Schema.decodeUnknownEffect(Schema.fromJsonString(Status.Status))(text)
      assert.deepStrictEqual(decoded, yield* Status.snapshot)
      assert.strictEqual(decoded.health, "degraded")
      assert.strictEqual((yield* call(`${url}/status`, POST)).status, 404)
    })
  ))

it("a bad option names the field and what is allowed", () => {
  assert.throws(() => ServerPolicy.layer(Policy.pipeline(), { sendTimeout: -1 }), /sendTimeout: expected a duration/)
})
