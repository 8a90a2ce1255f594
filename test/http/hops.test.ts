import { assert, describe, it } from "@effect/vitest"
import { Cache, Context, Duration, Effect, Fiber, Layer, Result, Stream } from "effect"
import { Bulkhead, Dependency, Execution, Retry, Timeout } from "effect-bulkhead"
import { ClientPolicy, ServerPolicy } from "effect-bulkhead/http"
import { FetchHttpClient, HttpClient, HttpRouter, HttpServerResponse } from "effect/http"
import { TestClock } from "effect/testing"
import type { IncomingHttpHeaders } from "node:http"
import { afterBlocking, call, dependency, eventually, serve, until, upstream, withTimePassing } from "./support.ts"

const Fetch = FetchHttpClient.layer

const retrying = dependency({ retry: { times: 2, baseDelay: "1 millis" } })

const route = <E>(
  handler: Effect.Effect<HttpServerResponse.HttpServerResponse, E>,
  policy: Effect.Success<typeof retrying> | Bulkhead.Bulkhead<string, never> | Timeout.Timeout,
  options?: ServerPolicy.Options
) => serve(Layer.fresh(HttpRouter.add("GET", "/", ServerPolicy.protect(policy, options)(Effect.orDie(handler)))))

const ok = HttpServerResponse.empty()

describe("x-should-retry", () => {
  type Answer = (get: Effect.Effect<unknown, unknown>) => Effect.Effect<HttpServerResponse.HttpServerResponse, unknown>
  const handlers: Record<string, Answer> = {
    "lets the error through": (get) => Effect.as(get, ok),
    "maps the error to its own": (get) => Effect.mapError(Effect.as(get, ok), () => "down"),
    "returns a 502": (get) => Effect.orElseSucceed(Effect.as(get, ok), () => HttpServerResponse.empty({ status: 502 }))
  }
  for (const [name, answer] of Object.entries(handlers)) {
    it.effect(`three services with two retries each reach a dead leaf 3 times, if each handler ${name}`, () =>
      Effect.gen(function*() {
        const leaf = yield* upstream((response) => response.writeHead(500).end())
        let { url } = leaf
        for (let hop = 0; hop < 3; hop++) {
          const client = (yield* HttpClient.HttpClient).pipe(ClientPolicy.protect(yield* retrying))
          const guarded = ServerPolicy.protect(yield* retrying)(answer(HttpClient.filterStatusOk(client).get(url)))
          url = yield* serve(Layer.fresh(HttpRouter.add("GET", "/", Effect.orDie(guarded))))
        }
        const { headers } = yield* withTimePassing(call(url), 1)
        assert.strictEqual(headers["x-should-retry"], "false")
        assert.strictEqual(leaf.requests, 3)
      }).pipe(Effect.provide(Fetch)))
  }

  it.effect("an open breaker further down forbids a retry, and a route's own refusal does not", () =>
    Effect.gen(function*() {
      class Open extends Dependency.Service<Open>()("open", { breaker: { forcedOpen: true } }) {}
      const { protect } = Context.get(yield* Layer.build(Open.layer), Open)
      const url = yield* serve(Layer.mergeAll(
        HttpRouter.add("GET", "/own", ServerPolicy.protect(protect)(Effect.succeed(ok))),
        HttpRouter.add("GET", "/further", protect(Effect.succeed(ok))),
        HttpRouter.add("GET", "/fallback", Effect.orElseSucceed(protect(Effect.succeed(ok)), () => ok)),
        HttpRouter.add("GET", "/plain", HttpServerResponse.empty({ status: 500 })),
        ServerPolicy.layerProblems
      ))
      const answers = yield* Effect.forEach(["own", "further", "fallback", "plain"], (path) => call(`${url}/${path}`))
      assert.deepStrictEqual(
        answers.map(({ headers, status }) => [status, headers["x-should-retry"]]),
        [[503, undefined], [503, "false"], [204, undefined], [500, undefined]]
      )
    }))

  it.effect("a service with no retry passes it up, and a retry around a bare client obeys it", () =>
    Effect.gen(function*() {
      const leaf = yield* upstream((response) => response.writeHead(503, { "x-should-retry": "false" }).end())
      const bare = HttpClient.filterStatusOk(yield* HttpClient.HttpClient)
      const client = bare.pipe(ClientPolicy.protect(yield* dependency({})))
      const url = yield* route(Effect.as(client.get(leaf.url), ok), yield* dependency({}))
      yield* Effect.flip((yield* Retry.make({ times: 2, idempotent: true }))(bare.get(url)))
      assert.strictEqual(leaf.requests, 1)
    }).pipe(Effect.provide(Fetch)))
})

describe("propagate", () => {
  const sent = Effect.fnUntraced(function*(
    options: ClientPolicy.Options,
    whose: Execution.Options,
    headers: Record<string, string> = {}
  ) {
    let seen: IncomingHttpHeaders = {}
    const server = yield* upstream((response, _, request) => (seen = request.headers, response.end()))
    const api = yield* dependency({ timeout: "2 seconds" })
    const client = (yield* HttpClient.HttpClient).pipe(ClientPolicy.protect(api, options))
    yield* client.get(server.url, { headers }).pipe(Execution.with(whose))
    return [seen["grpc-timeout"], seen.baggage]
  }, Effect.provide(Fetch))

  it.effect("sends nothing unless it is asked to", () =>
    Effect.map(sent({}, { key: "acme" }), (seen) => assert.deepStrictEqual(seen, [undefined, undefined])))

  it.effect("sends the deadline, priority and key, and keeps other people's baggage and a shorter deadline", () =>
    Effect.gen(function*() {
      assert.deepStrictEqual(
        yield* sent(
          { propagate: true },
          { key: "a,b=李\r\n", priority: "low" },
          { baggage: "user=a%20b;p=1, effect-bulkhead.key=old" }
        ),
        ["2000m", "user=a%20b;p=1,effect-bulkhead.priority=low,effect-bulkhead.key=a%2Cb%3D%E6%9D%8E%0D%0A"]
      )
      assert.deepStrictEqual(
        yield* sent({ propagate: true }, { key: "k".repeat(257) }, { "grpc-timeout": "1S" }),
        ["1S", undefined]
      )
      const baggage = `big=${"x".repeat(8180)}`
      assert.strictEqual((yield* sent({ propagate: true }, { key: "acme" }, { baggage }))[1], baggage)
    }))

  it.effect("each attempt sends the time that is left, also from a forked fiber", () =>
    Effect.gen(function*() {
      const seen: Array<unknown> = []
      const server = yield* upstream((response, number, { headers }) => {
        seen.push(headers["grpc-timeout"])
        response.writeHead(number === 1 ? 503 : 200, { "retry-after": "1" }).end()
      })
      const client = (yield* HttpClient.HttpClient).pipe(ClientPolicy.protect(yield* retrying, { propagate: true }))
      const within = yield* Timeout.make("1 minute")
      yield* withTimePassing(within(Effect.flatMap(Effect.forkChild(client.get(server.url)), Fiber.join)), 100)
      const [first, second] = seen.map((header) => Number.parseInt(String(header)))
      assert.isAtMost(first, 60_000)
      assert.isAtMost(second, first - 1000)
    }).pipe(Effect.provide(Fetch)))

  for (const isRead of [true, false]) {
    it.effect(`the first caller's deadline does not fail a shared ${isRead ? "read" : "write"}`, () =>
      Effect.gen(function*() {
        let runs = 0
        const slow = Effect.suspend(() => (runs++, Effect.as(Effect.sleep(400), ok)))
        const url = yield* route(slow, yield* dependency({}), { trustCaller: true })
        const client = (yield* HttpClient.HttpClient).pipe(
          ClientPolicy.protect(yield* dependency({}), { propagate: true, idempotent: () => isRead })
        )
        const cache = yield* Cache.make({ capacity: 1, lookup: () => client.get(url) })
        const hurried = yield* Timeout.make("200 millis")
        yield* Effect.forkChild(hurried(Cache.get(cache, 0)), { startImmediately: true })
        const patient = yield* Effect.forkChild(Cache.get(cache, 0))
        yield* eventually(() => runs === 1)
        assert.strictEqual((yield* withTimePassing(Fiber.join(patient), 50)).status, 204)
        assert.strictEqual(runs, isRead ? 2 : 1)
      }).pipe(Effect.provide(Fetch)))
  }
})

describe("trustCaller", () => {
  const report = Effect.map(
    Execution.current,
    ({ key, priority, remaining }) => HttpServerResponse.text(`${Duration.toMillis(remaining)} ${priority} ${key}`)
  )
  const baggage = "other=1,effect-bulkhead.priority=high,effect-bulkhead.key=a%2Cb"
  const cases: ReadonlyArray<readonly [Record<string, string>, string]> = [
    [{ "grpc-timeout": "2S", baggage }, "2000 high a,b"],
    [{ "grpc-timeout": "1500000u" }, "1500 normal undefined"],
    [{ "connect-timeout-ms": "300", "grpc-timeout": "2S" }, "300 normal undefined"],
    [{ "x-envoy-expected-rq-timeout-ms": "400" }, "400 normal undefined"],
    ...["1H", "99999999H", "123456789m", "-1S", "1.5S", "5", "1e3m", "1S, 2S", ""].map((value) =>
      [{ "grpc-timeout": value }, "5000 normal undefined"] as const
    ),
    ...["0", "-5", "NaN", "9".repeat(400)].map((value) =>
      [{ "connect-timeout-ms": value, "x-envoy-expected-rq-timeout-ms": value }, "5000 normal undefined"] as const
    ),
    ...[
      "effect-bulkhead.priority=top",
      `effect-bulkhead.key=${"k".repeat(257)}`,
      `${baggage},x=${"x".repeat(8192)}`,
      "=,;"
    ]
      .map((baggage) => [{ baggage }, "5000 normal undefined"] as const)
  ]

  it.effect("the key and priority last through a streamed body, and the deadline does not", () =>
    Effect.gen(function*() {
      const line = Effect.map(
        Execution.current,
        ({ key, priority, remaining }) => `${key} ${priority} ${Duration.isFinite(remaining)}`
      )
      const body = HttpServerResponse.stream(Stream.encodeText(Stream.fromEffect(line)), { contentType: "text/csv" })
      const url = yield* route(Effect.succeed(body), yield* dependency({}), { trustCaller: true })
      const { headers, text } = yield* call(url, { headers: { baggage, "grpc-timeout": "1S" } })
      assert.strictEqual(text, "a,b high false")
      assert.strictEqual(headers["content-type"], "text/csv")
    }))

  it.effect("takes what is well formed, never beyond the route's timeout, and nothing unless it is set", () =>
    Effect.gen(function*() {
      const api = yield* dependency({ timeout: "5 seconds" })
      const trusting = yield* route(report, api, { trustCaller: true })
      for (const [headers, expected] of cases) {
        assert.strictEqual((yield* call(trusting, { headers })).text, expected, JSON.stringify(headers))
      }
      assert.strictEqual(
        (yield* call(yield* route(report, api), { headers: cases[0][0] })).text,
        "5000 normal undefined"
      )
    }))

  it.effect("work whose caller has given up never starts, on arrival or after a wait in the queue", () =>
    Effect.gen(function*() {
      let runs = 0
      const limit = yield* Bulkhead.make({ name: "one", limit: 1, queue: { size: 1, maxWait: "1 minute" } })
      const url = yield* route(Effect.sync(() => (runs++, ok)), limit, { trustCaller: true })
      assert.strictEqual((yield* call(url, { headers: { "grpc-timeout": "0m" } })).status, 504)
      yield* Effect.forkChild(limit(Effect.sleep("1 second")), { startImmediately: true })
      const waiting = yield* Effect.forkChild(call(url, { headers: { "grpc-timeout": "1S" } }))
      yield* until(limit.stats, ({ queued }) => queued === 1)
      yield* TestClock.adjust("1 second")
      assert.isAtLeast((yield* Fiber.join(waiting)).status!, 503)
      assert.strictEqual(runs, 0)
    }))

  it.live("nor does work whose deadline passed while the event loop was blocked", () =>
    Effect.gen(function*() {
      const handler = ServerPolicy.protect(afterBlocking, { trustCaller: true })(Effect.succeed(ok))
      const url = yield* serve(HttpRouter.add("GET", "/", handler))
      assert.strictEqual((yield* call(url, { headers: { "grpc-timeout": "10m" } })).status, 504)
    }))

  it.effect("a long deadline does not lift a client's default timeout", () =>
    Effect.gen(function*() {
      const silent = yield* upstream(() => {})
      const client = (yield* HttpClient.HttpClient).pipe(
        ClientPolicy.protect(yield* dependency({}), { defaultTimeout: "1 second" })
      )
      const handler = Effect.map(
        Effect.result(client.get(silent.url)),
        (result) => (assert(Result.isFailure(result)), ok)
      )
      const url = yield* route(handler, yield* dependency({}), { trustCaller: true })
      const answer = yield* Effect.forkChild(call(url, { headers: { "grpc-timeout": "10H" } }))
      yield* eventually(() => silent.requests === 1)
      yield* TestClock.adjust("1 second")
      assert.strictEqual((yield* Fiber.join(answer)).status, 204)
    }).pipe(Effect.provide(Fetch)))

  it.effect("an Upgrade header alone does not lift a route's timeout", () =>
    Effect.gen(function*() {
      const url = yield* route(Effect.never, yield* dependency({ timeout: "1 second" }))
      assert.strictEqual((yield* withTimePassing(call(url, { headers: { upgrade: "websocket" } }), 200)).status, 504)
    }))
})
