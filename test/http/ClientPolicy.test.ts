import { assert, describe, it } from "@effect/vitest"
import { ByteSize, Effect, Fiber, Layer, type Scope, Stream } from "effect"
import { Bulkhead, CircuitBreaker, Dependency, Fallback, Hedge, Policy, Retry, Status, Timeout } from "effect-bulkhead"
import { ClientPolicy } from "effect-bulkhead/http"
import { HttpBody, HttpClient, HttpClientRequest, HttpClientResponse, HttpIncomingMessage } from "effect/http"
import { RateLimiter } from "effect/persistence"
import { TestClock } from "effect/testing"
import type { ServerResponse } from "node:http"
import type { Socket } from "node:net"
import { setImmediate as nextTurn } from "node:timers/promises"
import { gzipSync } from "node:zlib"
import { resultOf, start, startMany, stateOf } from "../support.ts"
import { adapters, clients, eventually, until, upstream } from "./support.ts"

const queue = { size: 100, maxWait: "Infinity" } as const
const quickly = { baseDelay: 1 }

describe.each(
  clients.flatMap(([name, layer]) => [[name, "protect", layer], [name, "protectStreaming", layer]] as const)
)(
  "the %s client under %s",
  (name, mode, layer) => {
    const test = (title: string, body: () => Effect.fn.Return<void, unknown, HttpClient.HttpClient | Scope.Scope>) =>
      it.live(title, () => Effect.provide(Effect.scoped(Effect.gen(body)), layer))
    const timed = (title: string, body: Parameters<typeof test>[1]) =>
      it.effect(title, () => Effect.provide(Effect.scoped(Effect.gen(body)), layer))
    const protect = adapters[mode]
    const clientWith = <S extends ClientPolicy.Source>(policy: S, options?: ClientPolicy.Options) =>
      HttpClient.HttpClient.useSync(protect(policy, options))
    const text = <E, R>(request: Effect.Effect<HttpClientResponse.HttpClientResponse, E, R>) =>
      Effect.flatMap(request, (response) => response.text)

    test("a request that never leaves the process is not retried, and no breaker counts it", function*() {
      const server = yield* upstream((response) => response.end())
      const breaker = yield* CircuitBreaker.make({ name: "api" })
      let attempts = 0
      const counted = HttpClient.transformResponse(
        yield* HttpClient.HttpClient,
        (send) => Effect.suspend(() => (attempts++, send))
      )
      const client = protect(Policy.pipeline(yield* Retry.make({ idempotent: false, ...quickly }), breaker))(counted)
      const get = (options: HttpClientRequest.Options.NoUrl) => HttpClientRequest.make("GET")(server.url, options)
      const requests = [
        ...["李", "a\nb", "a\u0001b"].map((user) => get({ headers: { user } })),
        get({ headers: { "a b": "c" } }),
        HttpClientRequest.get(server.url.replace("http", "ftp")),
        ...name === "node" ? [] : [
          get({ body: HttpBody.text("body") }),
          get({ headers: { expect: "100-continue" } }),
          get({ headers: { upgrade: "websocket" } })
        ]
      ]
      for (const request of requests) {
        assert.strictEqual((yield* Effect.flip(client.execute(request)))._tag, "HttpClientError")
      }
      assert.deepStrictEqual([attempts, server.requests, (yield* breaker.stats).calls], [requests.length, 0, 0])
    })

    test("a body of known length obeys maxBodySize over MaxBodySize, and fails if it is cut short", function*() {
      const server = yield* upstream((response, number) => {
        response.writeHead(404, { "content-length": 10 })
        if (number < 3) response.end("0123456789")
        else response.write("01234", () => response.destroy())
      })
      const get = (maxBodySize: number) =>
        Effect.flatMap(clientWith(Policy.pipeline(), { maxBodySize }), (client) => text(client.get(server.url)))
      const small = Effect.provideService(HttpIncomingMessage.MaxBodySize, ByteSize.bytes(5))
      assert.strictEqual(yield* small(get(10)), "0123456789")
      assert.include((yield* Effect.flip(get(9))).message, "over 9 bytes")
      assert.strictEqual((yield* Effect.flip(get(10)))._tag, "HttpClientError")
    })

    test("limit 2 and ten slow bodies: the provider never has more than 2 open responses", function*() {
      const server: { url: string; peak: number; connections: number; open: Set<ServerResponse> } = yield* upstream(
        (response, number) => {
          response.write("early, ")
          if (number % 2 === 0) { for (const open of server.open) open.end("late") }
        }
      )
      const bulkhead = yield* Bulkhead.make({ name: "api", limit: 2, queue })
      const client = yield* clientWith(bulkhead)
      const bodies = yield* Effect.replicateEffect(text(client.get(server.url)), 10, { concurrency: "unbounded" })
      assert.deepStrictEqual(bodies, Array(10).fill("early, late"))
      assert.strictEqual(server.peak, 2)
      assert.isBelow(server.connections, 10, "connections are kept alive")
      assert.include(yield* bulkhead.stats, { active: 0, succeeded: 10 })
    })

    test("the permit lasts until the body ends, and the body reads whole", function*() {
      const server = yield* upstream((response) => response.write("early, "))
      const bulkhead = yield* Bulkhead.make({ name: "api", limit: 1 })
      const client = yield* clientWith(bulkhead)
      const first = yield* start(text(client.get(server.url)))
      yield* eventually(() => server.open.size === 1)
      assert.strictEqual(yield* resultOf(client.get(server.url)), "Full")
      for (const response of server.open) response.end("late")
      assert.strictEqual(yield* Fiber.join(first), "early, late")
      assert.strictEqual((yield* bulkhead.stats).active, 0)
    })

    test("five 503s with bodies are each disposed of, and the sixth try works", function*() {
      const server = yield* upstream((response, number) =>
        number <= 5 ? response.writeHead(503).end("x".repeat(300_000)) : response.end("ok")
      )
      const bulkhead = yield* Bulkhead.make({ name: "api", limit: 2 })
      const client = yield* clientWith(
        Policy.pipeline(bulkhead, yield* Retry.make({ idempotent: false, times: 5, ...quickly }))
      )
      assert.strictEqual(yield* text(client.get(server.url)), "ok")
      assert.strictEqual(server.peak, 1)
      assert.include(yield* bulkhead.stats, { active: 0, failed: 5, succeeded: 1 })
    })

    test("when retries run out, the caller gets the last response", function*() {
      const server = yield* upstream((response, number) => response.writeHead(500).end(`try ${number}`))
      const client = yield* clientWith(yield* Retry.make({ idempotent: false, times: 2, ...quickly }))
      const response = yield* client.get(server.url)
      assert.deepStrictEqual([response.status, yield* response.text], [500, "try 3"])
    })

    timed("the timeout covers the body, closes the connection and counts against the breaker", function*() {
      const server = yield* upstream((response) => response.write("drip"))
      const breaker = yield* CircuitBreaker.make({ name: "api", minimumCalls: 1 })
      const client = yield* clientWith(Policy.pipeline(yield* Timeout.make(300), breaker))
      const caller = yield* start(Effect.flip(text(client.get(server.url))))
      yield* eventually(() => server.requests === 1)
      yield* TestClock.adjust(300)
      const error = yield* Fiber.join(caller)
      assert.propertyVal(error._tag === "HttpClientError" ? error.cause : error, "_tag", "TimeoutError")
      assert.strictEqual(yield* breaker.state, "Open")
      yield* eventually(() => server.open.size === 0)
    })

    timed("calls that time out in mid-body leave no more connections than the limit", function*() {
      const sockets: Array<Socket> = []
      let peak = 0
      const server = yield* upstream((response) => {
        sockets.push(response.socket!)
        response.write("drip")
        // The server may hear of a new connection earlier in a turn of its event loop than of the end of an old one.
        setImmediate(() => peak = Math.max(peak, sockets.filter(({ readable }) => readable).length))
      })
      const bulkhead = yield* Bulkhead.make({ name: "api", limit: 2, queue })
      const client = yield* clientWith(Policy.pipeline(yield* Timeout.make(30), bulkhead))
      const callers = yield* startMany(12, text(client.get(server.url)))
      for (let sent = 2; sent <= 12; sent += 2) {
        yield* eventually(() => server.requests === sent)
        yield* TestClock.adjust(30)
      }
      yield* Fiber.awaitAll(callers)
      assert.isAtMost(peak, 2)
      assert.include(yield* bulkhead.stats, { active: 0, timedOut: 12 })
      yield* eventually(() => server.open.size === 0)
    })

    timed("with no timeout, a server that drips its body keeps the permit for five minutes", function*() {
      const server = yield* upstream((response) => response.write("drip"))
      const bulkhead = yield* Bulkhead.make({ name: "api", limit: 1 })
      const hasEnded = Effect.fnUntraced(function*(policy: Policy.Policy<unknown>, options?: ClientPolicy.Options) {
        const caller = yield* start(text((yield* clientWith(policy, options)).get(server.url)))
        yield* eventually(() => server.open.size === 1)
        for (let minute = 0; minute < 11 && stateOf(caller) === "pending"; minute++) {
          yield* TestClock.adjust("1 minute")
          for (const response of server.open) response.write("drip")
          yield* Effect.promise(() => nextTurn())
        }
        const state = [stateOf(caller), (yield* bulkhead.stats).active]
        yield* Fiber.interrupt(caller)
        yield* eventually(() => server.open.size === 0)
        return state
      }, Effect.scoped)
      assert.deepStrictEqual(yield* hasEnded(bulkhead), ["HttpClientError", 0])
      assert.deepStrictEqual(yield* hasEnded(Policy.pipeline(yield* Timeout.make("1 hour"), bulkhead)), ["pending", 1])
      assert.deepStrictEqual(yield* hasEnded(bulkhead, { defaultTimeout: "1 hour" }), ["pending", 1])
    })

    test("an interrupted caller gives back its permit and its connection", function*() {
      const server = yield* upstream((response, number) => number === 1 || response.write("drip"))
      const bulkhead = yield* Bulkhead.make({ name: "api", limit: 1 })
      const client = yield* clientWith(bulkhead)
      for (const number of [1, 2]) {
        const caller = yield* start(Effect.scoped(text(client.get(server.url))))
        yield* eventually(() => server.requests === number)
        yield* Effect.sleep(10)
        yield* Fiber.interrupt(caller)
        assert.include(yield* bulkhead.stats, { active: 0, interrupted: number })
        yield* eventually(() => server.open.size === 0)
      }
    })

    for (const filtered of [false, true]) {
      test(`resets, 408 and most 5xx count against the breaker (filtered: ${filtered})`, function*() {
        const server = yield* upstream((response, _, { url }) => {
          if (url === "/reset") response.destroy()
          else if (url === "/cut") response.write("half", () => response.destroy())
          else response.writeHead(Number(url!.slice(1))).end("body")
        })
        const breaker = yield* CircuitBreaker.make({ name: "api" })
        const bare = yield* HttpClient.HttpClient
        const client = protect(breaker)(filtered ? HttpClient.filterStatusOk(bare) : bare)
        const counted: Array<string> = []
        for (const path of ["200", "400", "404", "408", "425", "429", "500", "501", "503", "505", "reset", "cut"]) {
          const before = (yield* breaker.stats).failures
          yield* Effect.exit(text(client.get(`${server.url}/${path}`)))
          if ((yield* breaker.stats).failures > before) counted.push(path)
        }
        yield* Effect.flip(client.get("not a url"))
        assert.deepStrictEqual(counted, ["408", "500", "503", "reset", "cut"])
        assert.strictEqual((yield* breaker.stats).failures, 5)
      })
    }

    test("a client that filters statuses still fails, with a body that can be read", function*() {
      const server = yield* upstream((response, _, { url }) => response.writeHead(Number(url!.slice(1))).end("why"))
      const retry = yield* Retry.make({ idempotent: false, times: 1, ...quickly })
      const client = (yield* HttpClient.HttpClient).pipe(HttpClient.filterStatusOk, protect(retry))
      for (const status of [404, 503]) {
        const { response } = yield* Effect.flip(client.get(`${server.url}/${status}`))
        assert.deepStrictEqual([response?.status, yield* response!.text], [status, "why"])
      }
      assert.strictEqual(server.requests, 3)
    })

    test("only idempotent requests whose body can be replayed are retried", function*() {
      const server = yield* upstream((response) => response.writeHead(500).end())
      const retry = yield* Retry.make({ times: 1, idempotent: true, ...quickly })
      const tries = Effect.fnUntraced(function*(request: HttpClientRequest.HttpClientRequest, options = {}) {
        const before = server.requests
        yield* (yield* clientWith(retry, options)).execute(request)
        return server.requests - before
      })
      const { get, patch, post, put } = HttpClientRequest
      const headers = { "Idempotency-Key": "k" }
      const body = HttpBody.stream(Stream.make(new Uint8Array(1)))
      assert.strictEqual(yield* tries(get(server.url)), 2)
      assert.strictEqual(yield* tries(put(server.url, { body: HttpBody.text("x") })), 2)
      assert.strictEqual(yield* tries(post(server.url)), 1)
      assert.strictEqual(yield* tries(patch(server.url)), 1)
      assert.strictEqual(yield* tries(post(server.url, { headers, body: HttpBody.raw("x") })), 2)
      assert.strictEqual(yield* tries(put(server.url, { headers, body })), 1)
      assert.strictEqual(yield* tries(post(server.url), { idempotent: () => true }), 2)
      assert.strictEqual(yield* tries(get(server.url), { idempotent: () => false }), 1)
    })

    test("a GET that timed out is retried, and a POST is not", function*() {
      const server = yield* upstream(() => {})
      const bulkhead = yield* Bulkhead.make({ name: "api", limit: 1 })
      const retry = yield* Retry.make({ idempotent: false, times: 1, ...quickly })
      const client = yield* clientWith(Policy.pipeline(yield* Timeout.make(20), bulkhead, retry))
      assert.strictEqual(yield* resultOf(client.post(server.url)), "TimeoutError")
      assert.strictEqual((yield* bulkhead.stats).timedOut, 1)
      assert.strictEqual(yield* resultOf(client.get(server.url)), "TimeoutError")
      assert.strictEqual((yield* bulkhead.stats).timedOut, 3)
    })

    timed("Retry-After is honoured on 429 and 503, and ends the retries past the cap or the deadline", function*() {
      let answer: [number, string] = [200, ""]
      const server = yield* upstream((response) => response.writeHead(answer[0], { "retry-after": answer[1] }).end())
      const retry = yield* Retry.make({ idempotent: false, times: 1, maxDelay: "1 hour", ...quickly })
      const client = yield* clientWith(Policy.pipeline(retry, yield* Timeout.make("10 minutes")))
      const delayFor = Effect.fnUntraced(function*(status: number, header: string) {
        answer = [status, header]
        const event = yield* start(Stream.runHead(Stream.filter(Status.events, ({ _tag }) => _tag === "Retried")))
        const caller = yield* start(client.get(server.url))
        yield* eventually(() => stateOf(event) === "ok" || stateOf(caller) === "ok")
        yield* Fiber.interrupt(caller)
        return stateOf(event) === "ok" ? (yield* Fiber.join(event)).valueOrUndefined : undefined
      }, Effect.map((event) => event?._tag === "Retried" ? event.delayMillis : "no retry"))
      assert.closeTo(Number(yield* delayFor(429, "120")), 150_000, 30_000)
      assert.closeTo(Number(yield* delayFor(503, new Date(300_000).toUTCString())), 375_000, 75_000)
      assert.isAtMost(Number(yield* delayFor(500, "120")), 1)
      assert.isAtMost(Number(yield* delayFor(503, "soon")), 1)
      assert.strictEqual(yield* delayFor(503, "1200"), "no retry")
      assert.strictEqual(yield* delayFor(429, "9".repeat(40)), "no retry")
    })

    test("a body over the cap fails once, closes its connection and does not blame the server", function*() {
      const server = yield* upstream((response, _, { url }) =>
        url === "/fits"
          ? response.end("x".repeat(1000))
          : url === "/zipped"
          ? response.writeHead(200, { "content-encoding": "gzip" }).end(gzipSync("x".repeat(100_000)))
          : response.write("x".repeat(1001))
      )
      const breaker = yield* CircuitBreaker.make({ name: "api" })
      const policy = Policy.pipeline(breaker, yield* Retry.make({ idempotent: false, ...quickly }))
      const client = yield* clientWith(policy, { maxBodySize: "1 kB" })
      assert.include((yield* Effect.flip(text(client.get(server.url)))).message, "over 1000 bytes")
      yield* eventually(() => server.open.size === 0)
      assert.strictEqual(server.requests, 1)
      assert.lengthOf(yield* text(client.get(`${server.url}/fits`)), 1000)
      if (name === "fetch") {
        assert.strictEqual(yield* resultOf(text(client.get(`${server.url}/zipped`))), "HttpClientError")
      }
      const ambient = text((yield* clientWith(policy)).get(server.url)).pipe(
        Effect.provideService(HttpIncomingMessage.MaxBodySize, ByteSize.bytes(10))
      )
      assert.include((yield* Effect.flip(ambient)).message, "over 10 bytes")
      assert.strictEqual((yield* breaker.stats).failures, 0)
    })

    test("a response reads as it would with no policy", function*() {
      const server = yield* upstream((response, _, { url }) => {
        if (url === "/none") return response.writeHead(204).end()
        response.writeHead(200, { "set-cookie": "a=1", "content-type": "application/x-www-form-urlencoded" })
        return response.end(url === "/form" ? "é=2" : `{"é":1}`)
      })
      const bulkhead = yield* Bulkhead.make({ name: "api", limit: 1 })
      const client = yield* clientWith(bulkhead)
      const json = yield* client.get(`${server.url}/json`)
      assert.deepStrictEqual([yield* json.json, yield* json.text], [{ é: 1 }, `{"é":1}`])
      assert.strictEqual((yield* json.arrayBuffer).byteLength, 8)
      assert.deepStrictEqual([json.url, json.cookies.cookies[0].value], [`${server.url}/json`, "1"])
      const form = yield* client.get(`${server.url}/form`)
      assert.strictEqual((yield* form.formData).get("é"), "2")
      assert.deepStrictEqual([...yield* form.urlParamsBody], [["é", "2"]])
      assert.strictEqual(yield* resultOf(form.json), "HttpClientError")
      yield* client.head(server.url)
      assert.strictEqual(yield* (yield* client.get(`${server.url}/none`)).json, null)
    })

    test("a slow GET is hedged and the loser is closed; a POST is not hedged", function*() {
      const server = yield* upstream((response, number) => {
        if (number > 1) setTimeout(() => response.end(`answer ${number}`), number === 2 ? 0 : 60)
      })
      const bulkhead = yield* Bulkhead.make({ name: "api", limit: 2 })
      const client = yield* clientWith(Policy.pipeline(bulkhead, yield* Hedge.make({ delay: 20 })))
      assert.strictEqual(yield* text(client.get(server.url)), "answer 2")
      assert.strictEqual((yield* bulkhead.stats).active, 0)
      yield* eventually(() => server.open.size === 0)
      assert.strictEqual(yield* text(client.post(server.url)), "answer 3")
      assert.strictEqual(server.requests, 3)
    })

    test("partition, key, weight and priority are chosen for each request", function*() {
      class Api extends Dependency.Service<Api>()("api", {
        bulkhead: { limit: 4, queue, partitions: { bulk: { max: 2, queue: 0 } }, perKey: { limit: 2, queue: 2 } },
        // One request is left in the queue, and closing would wait for it.
        drain: 0
      }) {}
      const order: Array<string | undefined> = []
      const server = yield* upstream((_, __, { url }) => order.push(url))
      const context = yield* Layer.build(Api.layer)
      const { bulkhead } = yield* Effect.provide(Api, context)
      const client = yield* clientWith(({ headers, url }) =>
        Api.with({
          key: headers.tenant,
          partition: url.endsWith("bulk") ? "bulk" : undefined,
          weight: url.endsWith("bulk") ? 2 : 1,
          priority: url.endsWith("urgent") ? "high" : "normal"
        })
      )
      const get = (path: string, tenant: string) =>
        Effect.provide(text(client.get(server.url + path, { headers: { tenant } })), context)
      yield* start(get("/bulk", "a"))
      assert.strictEqual(yield* resultOf(get("/bulk", "b")), "PartitionFull")
      for (const path of ["/1", "/2", "/later", "/urgent"]) yield* start(get(path, "c"))
      assert.strictEqual(yield* resultOf(get("/3", "c")), "KeyFull")
      assert.include(yield* bulkhead.stats, { active: 4, queued: 2 })
      yield* eventually(() => server.requests === 3)
      for (const response of server.open) if (response.req.url === "/1") response.end("ok")
      yield* eventually(() => server.requests === 4)
      assert.strictEqual(order[3], "/urgent")
      yield* bulkhead.resize(0)
      for (const response of server.open) response.end("ok")
      yield* until(bulkhead.stats, ({ active }) => active === 0)
    })

    test("a rate limit refuses without sending, and a deadline ends a wait", function*() {
      class Api extends Dependency.Service<Api>()("api", {
        rateLimit: { limit: 1, window: "1 hour" },
        bulkhead: { limit: 1, queue }
      }) {}
      const server = yield* upstream((response) => response.end("ok"))
      const limiter = Layer.provide(RateLimiter.layer, RateLimiter.layerStoreMemory)
      const api = yield* Effect.provide(Api, yield* Layer.build(Layer.provide(Api.layer, limiter)))
      const client = yield* clientWith(api)
      assert.strictEqual(yield* text(client.get(server.url)), "ok")
      assert.strictEqual(yield* resultOf(client.get(server.url)), "Exceeded")
      yield* api.bulkhead.resize(0)
      assert.strictEqual(yield* resultOf((yield* Timeout.make(10))(client.get(server.url))), "TimeoutError")
      assert.deepStrictEqual([(yield* api.bulkhead.stats).queued, server.requests], [0, 1])
    })

    test("a fallback in the policy can answer with a response of its own", function*() {
      const cached = HttpClientResponse.fromWeb(HttpClientRequest.get("/"), new Response("cached"))
      const bulkhead = yield* Bulkhead.make({ name: "api", limit: 0 })
      const server = yield* upstream((response) => response.end("fresh"))
      const client = yield* clientWith(
        Policy.pipeline(bulkhead, Fallback.tag("BulkheadError", () => Effect.succeed(cached)))
      )
      assert.strictEqual(yield* text(client.get(server.url)), "cached")
    })
  }
)

it("bad options name the field and what is allowed", () => {
  const policy = Policy.pipeline()
  assert.throws(() => ClientPolicy.protect(policy, { maxBodySize: -1 }), /maxBodySize: expected a size/)
  assert.throws(() => ClientPolicy.protect(policy, { maxBodysize: 1 } as never), /maxBodySize/)
  assert.throws(() => ClientPolicy.protectStreaming(policy, { readWithin: 0 }), /readWithin: expected a duration/)
  assert.throws(() => ClientPolicy.protect(Bulkhead.make({ name: "a", limit: 1 }) as never), /Expected a policy/)
})
