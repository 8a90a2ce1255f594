import { NodeSocket } from "@effect/platform-node"
import { assert, describe, it } from "@effect/vitest"
import { Effect, Fiber, Layer, type Scope, Stream } from "effect"
import { Fallback, Status, Work } from "effect-bulkhead"
import { HttpBody, HttpClient, HttpClientRequest } from "effect/http"
import { Rpc, RpcClient, RpcGroup, RpcSerialization } from "effect/rpc"
import { TestClock } from "effect/testing"
import { once } from "node:events"
import type { ServerResponse } from "node:http"
import { type AddressInfo, createServer } from "node:net"
import { resultOf, start, startMany, stateOf } from "../support.ts"
import { adapters, clients, deadUrl, dependency, eventually, until, upstream, withTimePassing } from "./support.ts"

const retry = { baseDelay: 1 }
const headers = { "idempotency-key": "k" }

/** The delays of the retries so far. */
const watchRetries = Effect.gen(function*() {
  const delays: Array<number> = []
  yield* Effect.forkScoped(
    Stream.runForEach(
      Status.events,
      (event) => Effect.sync(() => event._tag === "Retried" && delays.push(event.delayMillis))
    ),
    { startImmediately: true }
  )
  return delays
})

describe.each(
  clients.flatMap(([name, layer]) => [[name, "protect", layer], [name, "protectStreaming", layer]] as const)
)("repeats by the %s client under %s", (name, mode, layer) => {
  const test = (title: string, body: () => Effect.fn.Return<void, unknown, HttpClient.HttpClient | Scope.Scope>) =>
    it.effect(title, () => Effect.provide(Effect.scoped(Effect.gen(body)), layer))
  const protect = adapters[mode]
  const clientWith = Effect.fnUntraced(
    function*(options: Parameters<typeof dependency>[0], adapter?: Parameters<typeof protect>[1]) {
      const api = yield* dependency(options)
      const bare = yield* HttpClient.HttpClient
      return protect(api, adapter)(name === "node" ? HttpClient.followRedirects(bare) : bare)
    }
  )
  /** The status, or the error's tag. Only for policies with no timeout or hedge. */
  const outcome = <E extends { _tag: string }, R>(call: Effect.Effect<{ status: number }, E, R>) =>
    withTimePassing(Effect.match(call, { onSuccess: ({ status }) => status, onFailure: ({ _tag }) => _tag }), 100)
  /** Answers each request with the next of these, and resets its connection for "reset". */
  const scripted = (...script: Array<number | "reset">) =>
    upstream((response, number) => {
      const step = script[number - 1] ?? script.at(-1)
      return step === "reset" ? response.destroy() : response.writeHead(step).end()
    })

  test("a POST is retried after a refused connection", function*() {
    const server = yield* scripted(201)
    const retries = yield* watchRetries
    yield* server.setListening(false)
    const caller = yield* start((yield* clientWith({ retry })).post(server.url))
    yield* eventually(() => retries.length === 1 || stateOf(caller) !== "pending")
    yield* server.setListening(true)
    assert.deepStrictEqual([yield* outcome(Fiber.join(caller)), server.requests], [201, 1])
  })

  test("a POST is retried after 425 and 429, and never after a reset, 408 or 5xx", function*() {
    for (const first of [425, 429, "reset", 408, 500, 503] as const) {
      const server = yield* scripted(first, 201)
      const result = yield* outcome((yield* clientWith({ retry })).post(server.url))
      const expected = first === 425 || first === 429 ? [201, 2] : [first === "reset" ? "HttpClientError" : first, 1]
      assert.deepStrictEqual([result, server.requests], expected)
    }
  })

  test("a GET is retried after 425, and not after 501, 505 or a redirect loop", function*() {
    const client = yield* clientWith({ retry })
    for (const [status, requests] of [[501, 1], [505, 1], [425, 3]]) {
      const server = yield* scripted(status)
      assert.deepStrictEqual([yield* outcome(client.get(server.url)), server.requests], [status, requests])
    }
    const loop = yield* upstream((response) => response.writeHead(302, { location: "/" }).end())
    yield* outcome(client.get(loop.url))
    assert.strictEqual(loop.requests, name === "fetch" ? 21 : 11)
  })

  test("a POST that was answered with a redirect is not retried, whatever the next hop says", function*() {
    for (const location of [`${yield* deadUrl}/receipt`, "/receipt", "/orders"]) {
      let orders = 0
      const server = yield* upstream((response, _, { method }) =>
        method === "POST" ? (orders++, response.writeHead(303, { location }).end()) : response.writeHead(429).end()
      )
      yield* outcome((yield* clientWith({ retry })).post(`${server.url}/orders`))
      assert.strictEqual(orders, 1, location)
    }
  })

  test("50 calls that are told to wait 2 seconds come back spread out, and none early", function*() {
    const server = yield* upstream((response, number) =>
      response.writeHead(number <= 50 ? 429 : 200, { "retry-after": "2" }).end()
    )
    const delays = yield* watchRetries
    const callers = yield* startMany(50, (yield* clientWith({ retry: { budget: false } })).get(server.url))
    yield* eventually(() => delays.length === 50)
    assert.isAtLeast(Math.min(...delays), 2000)
    assert.isAbove(new Set(delays.map((millis) => Math.floor(millis / 100))).size, 4)
    yield* TestClock.adjust("4 seconds")
    assert.deepStrictEqual((yield* Fiber.joinAll(callers)).map(({ status }) => status), Array(50).fill(200))
  })

  test("a keyed POST that gets 409 while its first attempt is in flight ends as the real 201", function*() {
    let finished = false
    const server = yield* upstream((response, number) => number === 1 || response.writeHead(finished ? 201 : 409).end())
    const retries = yield* watchRetries
    const client = yield* clientWith({ timeout: "200 millis", retry: {} })
    const caller = yield* start(client.post(server.url, { headers }))
    yield* eventually(() => server.requests === 1)
    yield* TestClock.adjust(200)
    yield* eventually(() => retries.length === 1)
    yield* TestClock.adjust(retries[0] + 0.01)
    yield* eventually(() => retries.length === 2 || stateOf(caller) !== "pending")
    finished = true
    assert.isAtLeast(retries[1], 1000)
    yield* TestClock.adjust(retries[1] + 0.01)
    assert.strictEqual((yield* Fiber.join(caller)).status, 201)
  })

  test("a refusal that an earlier attempt may have caused does not replace that attempt's failure", function*() {
    const { delete: remove, post, put } = HttpClientRequest
    const cases = [
      [(url: string) => put(url, { headers: { "if-match": `"1"` } }), 412, 2],
      [(url: string) => put(url, { headers: { "if-none-match": "*" } }), 412, 2],
      [put, 409, 2],
      [remove, 404, 2],
      [remove, 410, 2],
      [(url: string) => post(url, { headers }), 401, 2],
      [(url: string) => post(url, { headers }), 409, 3]
    ] as const
    for (const [request, status, requests] of cases) {
      for (const [first, expected] of [["reset", "HttpClientError"], [502, 502]] as const) {
        const server = yield* scripted(first, status)
        const result = yield* outcome((yield* clientWith({ retry })).execute(request(server.url)))
        assert.deepStrictEqual([result, server.requests], [expected, requests], `${first}, then ${status}`)
      }
      const certain = yield* scripted(429, status)
      assert.strictEqual(yield* outcome((yield* clientWith({ retry })).execute(request(certain.url))), status)
    }
  })

  test("a repeat's answer stands where no attempt can have caused it", function*() {
    const client = yield* clientWith({ retry })
    assert.strictEqual(yield* outcome(client.get((yield* scripted("reset", 404)).url)), 404)
    assert.strictEqual(yield* outcome(client.put((yield* scripted("reset", 400)).url)), 400)
    assert.strictEqual(yield* outcome(client.post((yield* scripted("reset", 402)).url, { headers })), 402)
  })

  test("a write is not hedged", function*() {
    const api = yield* dependency({ hedge: { delay: 10 }, idempotent: true })
    const server = yield* upstream(() => {})
    const client = protect(api)(yield* HttpClient.HttpClient)
    yield* start(client.put(server.url, { headers: { "if-match": `"1"` } }))
    yield* start(client.del(server.url))
    yield* start(client.post(server.url, { headers }))
    yield* eventually(() => server.requests === 3)
    yield* TestClock.adjust("1 second")
    assert.strictEqual((yield* api.bulkhead.stats).admitted, 3)
  })

  test("a write that is hedged on request gets its real result", function*() {
    const cases = [[201, 412, 201], [201, 409, 201], [412, 412, 412], ["reset", 412, "HttpClientError"]] as const
    for (const [first, hedge, expected] of cases) {
      const waiting: Array<ServerResponse> = []
      const server = yield* upstream((response) => waiting.push(response))
      const api = yield* dependency({ hedge: { delay: 10 }, idempotent: true })
      const client = protect(api, { idempotent: () => true })(yield* HttpClient.HttpClient)
      const caller = yield* start(client.put(server.url, { headers }))
      yield* eventually(() => server.requests === 1)
      yield* TestClock.adjust(10)
      yield* eventually(() => server.requests === 2)
      waiting[1].writeHead(hedge).end()
      yield* until(api.bulkhead.stats, ({ active }) => active < 2)
      if (first === "reset") waiting[0].destroy()
      else waiting[0].writeHead(first).end()
      assert.strictEqual(yield* outcome(Fiber.join(caller)), expected)
    }
  })

  test("a form is the same bytes on each attempt, and one too large to keep is sent once", function*() {
    const seen: Array<string> = []
    const server = yield* upstream((response, _, request) => {
      let body = `${request.headers["content-type"]}\n`
      request.on("data", (chunk) => body += chunk.length < 1000 ? chunk : "").on("end", () => {
        response.writeHead(seen.push(body) === 2 ? 201 : 503).end()
      })
    })
    const client = yield* clientWith({ retry }, { defaultTimeout: "Infinity" })
    const form = new FormData()
    form.set("file", new Blob(["contents"]), "a.txt")
    assert.strictEqual(yield* outcome(client.post(server.url, { headers, body: HttpBody.formData(form) })), 201)
    assert.strictEqual(seen[0], seen[1])
    assert.match(seen[0], /^multipart\/form-data; boundary=(.+)\n--\1\r\n.*a\.txt.*contents\r\n--\1--/s)
    form.set("file", new Blob([Buffer.alloc(17 << 20)]))
    assert.strictEqual(yield* outcome(client.post(server.url, { headers, body: HttpBody.formData(form) })), 503)
    assert.lengthOf(seen, 3)
  })
})

it.live("a POST in Work.tryPromise charges once if its connection resets, or is refused after a redirect", () =>
  Effect.gen(function*() {
    const location = yield* deadUrl
    const server = yield* upstream((response, _, { url }) =>
      url === "/reset" ? response.destroy() : response.writeHead(303, { location }).end()
    )
    const payments = yield* dependency({ retry: {}, idempotent: false })
    let attempts = 0
    const charge = (url: string) =>
      resultOf(payments.protect(Work.tryPromise((signal) => (attempts++, fetch(url, { method: "POST", signal })))))
    assert.deepStrictEqual([yield* charge(`${server.url}/reset`), server.requests], ["UnknownError", 1])
    assert.deepStrictEqual([yield* charge(`${server.url}/redirect`), server.requests], ["UnknownError", 2])
    assert.deepStrictEqual([yield* charge(location), attempts], ["UnknownError", 2 + 3])
  }))

it.effect("an Rpc whose ping timed out is not sent again", () =>
  Effect.gen(function*() {
    let received = ""
    const server = createServer((socket) => socket.on("data", (chunk) => received += chunk).on("error", () => {}))
    yield* Effect.acquireRelease(
      Effect.promise(() => once(server.listen(0, "127.0.0.1"), "listening")),
      () => Effect.sync(() => server.close())
    )
    const protocol = yield* Layer.build(
      RpcClient.layerProtocolSocket().pipe(Layer.provide([
        NodeSocket.layerNet({ host: "127.0.0.1", port: (server.address() as AddressInfo).port }),
        RpcSerialization.layerNdjson
      ]))
    )
    const client = yield* Effect.provide(RpcClient.make(RpcGroup.make(Rpc.make("Charge"))), protocol)
    const payments = yield* dependency({ retry: {}, idempotent: false })
    let attempts = 0
    const caller = yield* start(Effect.flip(payments.protect(Effect.suspend(() => (attempts++, client.Charge())))))
    yield* eventually(() => received.includes("Charge"))
    const error = yield* withTimePassing(Fiber.join(caller), 1000)
    assert.strictEqual(attempts, 1)
    assert.propertyVal(error.cause, "message", "ping timeout")
  }))

describe.each(clients)("through the %s client, lastGood", (_, layer) => {
  it.effect.each(["is cut off", "never ends"])(
    "forgets its value after a 403 whose body %s",
    (ending) =>
      Effect.gen(function*() {
        const server = yield* upstream((response, number) =>
          number === 2 ? response.writeHead(403).write("{") : response.writeHead(number === 1 ? 200 : 500).end()
        )
        const statuses: Array<number> = []
        const client = HttpClient.tap(
          yield* HttpClient.HttpClient,
          ({ status }) => Effect.sync(() => statuses.push(status))
        )
          .pipe(adapters.protect(yield* dependency({ timeout: 1000 })), HttpClient.filterStatusOk)
        const lastGood = yield* Fallback.lastGood<unknown>({ maxEntries: 1, maxAge: "1 hour" })
        const price = resultOf(lastGood("alice")(client.get(server.url)))
        assert.strictEqual(yield* price, "ok")
        const denied = yield* start(price)
        yield* eventually(() => statuses.includes(403))
        if (ending === "never ends") yield* TestClock.adjust(1000)
        else for (const response of server.open) response.destroy()
        assert.notStrictEqual(yield* Fiber.join(denied), "ok")
        assert.strictEqual(yield* price, "HttpClientError")
      }).pipe(Effect.scoped, Effect.provide(layer))
  )
})
