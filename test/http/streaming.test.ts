import { assert, describe, it } from "@effect/vitest"
import { Effect, Fiber, Scheduler, type Scope, Stream } from "effect"
import { Bulkhead, CircuitBreaker, Hedge, Policy, Retry, Timeout } from "effect-bulkhead"
import { ClientPolicy } from "effect-bulkhead/http"
import { HttpClient, HttpClientResponse } from "effect/http"
import { TestClock } from "effect/testing"
import { resultOf, start } from "../support.ts"
import { adapters, clients, eventually, until, upstream } from "./support.ts"

describe.each(clients)("a streamed body from the %s client", (_, layer) => {
  const test = (title: string, body: () => Effect.fn.Return<void, unknown, HttpClient.HttpClient | Scope.Scope>) =>
    it.effect(title, () => Effect.provide(Effect.scoped(Effect.gen(body)), layer))
  const clientWith = <S extends ClientPolicy.Source>(policy: S, options?: ClientPolicy.StreamingOptions) =>
    HttpClient.HttpClient.useSync(ClientPolicy.protectStreaming(policy, options))
  const endless = upstream((response) => response.write("first"))

  test("lets the next call in when its reader stops after one chunk", function*() {
    const server = yield* endless
    const bulkhead = yield* Bulkhead.make({ name: "api", limit: 1 })
    const client = yield* clientWith(bulkhead)
    for (let i = 0; i < 3; i++) yield* Stream.runHead((yield* client.get(server.url)).stream)
    assert.include(yield* bulkhead.stats, { active: 0, succeeded: 3 })
    yield* eventually(() => server.open.size === 0)
  })

  test("is dropped with its Scope", function*() {
    const server = yield* endless
    const bulkhead = yield* Bulkhead.make({ name: "api", limit: 1 })
    const response = yield* Effect.scoped((yield* clientWith(bulkhead)).get(server.url))
    assert.strictEqual((yield* bulkhead.stats).active, 0)
    assert.include((yield* Effect.flip(response.text)).message, "closed before its body was read")
    yield* eventually(() => server.open.size === 0)
  })

  test("cannot keep its permit by staying unread, but may be read for longer", function*() {
    const server = yield* endless
    const bulkhead = yield* Bulkhead.make({ name: "api", limit: 1 })
    const client = yield* clientWith(bulkhead, { readWithin: 30 })
    const unread = yield* client.get(server.url)
    yield* TestClock.adjust(30)
    yield* until(bulkhead.stats, ({ active }) => active === 0)
    assert.include((yield* Effect.flip(unread.text)).message, "not read within 30ms")
    yield* eventually(() => server.open.size === 0)

    const reader = yield* start((yield* client.get(server.url)).text)
    yield* TestClock.adjust(60)
    for (const response of server.open) response.end(", last")
    assert.strictEqual(yield* Fiber.join(reader), "first, last")
  })

  test("never passes for whole after a timeout, and is not asked for again", function*() {
    const server = yield* upstream((response) => response.end("x".repeat(30_000)))
    const bulkhead = yield* Bulkhead.make({ name: "api", limit: 1 })
    const client = yield* clientWith(
      Policy.pipeline(yield* Timeout.make(500), bulkhead, yield* Retry.make({ idempotent: false }))
    )
    const response = yield* client.get(server.url)
    yield* TestClock.adjust(500)
    yield* until(bulkhead.stats, ({ active }) => active === 0)
    assert.include((yield* Effect.flip(response.text)).message, "the body timed out")
    assert.strictEqual((yield* bulkhead.stats).admitted, 1)
  })

  test("is neither retried nor hedged once its reader has it", function*() {
    const server = yield* endless
    const bulkhead = yield* Bulkhead.make({ name: "api", limit: 2 })
    const policy = Policy.pipeline(
      bulkhead,
      yield* Hedge.make({ delay: 10, times: 10 }),
      yield* Retry.make({ idempotent: false })
    )
    const reader = yield* start((yield* (yield* clientWith(policy)).get(server.url)).text)
    const { admitted } = yield* until(bulkhead.stats, ({ active }) => active === 1)
    yield* TestClock.adjust(50)
    for (const response of server.open) response.destroy()
    assert.strictEqual(yield* resultOf(Fiber.join(reader)), "HttpClientError")
    assert.include(yield* bulkhead.stats, { admitted, active: 0, failed: 1 })
  })

  test("has no size cap as a stream, and is read only once", function*() {
    const server = yield* upstream((response) => response.end(Buffer.alloc(1_000_000)))
    const response = yield* (yield* clientWith(Policy.pipeline(), { maxBodySize: 10 })).get(server.url)
    assert.strictEqual(yield* Stream.runFold(response.stream, () => 0, (sum, { length }) => sum + length), 1_000_000)
    assert.include((yield* Effect.flip(response.text)).message, "only once")
  })

  test("does not blame the server for its reader's failure", function*() {
    const server = yield* endless
    const breaker = yield* CircuitBreaker.make({ name: "api", minimumCalls: 1 })
    const bytes = HttpClientResponse.stream((yield* clientWith(breaker)).get(server.url))
    assert.strictEqual(yield* resultOf(Stream.runForEach(bytes, () => Effect.fail("disk full"))), "disk full")
    assert.include(yield* breaker.stats, { state: "Closed", failures: 0 })
  })

  test("that times out is held against the server only if the server was the slow one", function*() {
    const server = yield* endless
    const breaker = yield* CircuitBreaker.make({ name: "api", minimumCalls: 1 })
    const client = yield* clientWith(Policy.pipeline(yield* Timeout.make("1 minute"), breaker))
    for (const [pause, state] of [["2 minutes", "Closed"], [0, "Open"]] as const) {
      let chunks = 0
      const { stream } = yield* client.get(server.url)
      const reader = yield* start(Effect.flip(Stream.runForEach(stream, () => (chunks++, Effect.sleep(pause)))))
      yield* eventually(() => chunks === 1)
      yield* TestClock.adjust("1 minute")
      yield* eventually(() => server.open.size === 0)
      assert.strictEqual(yield* breaker.state, state)
      yield* TestClock.adjust("1 minute")
      assert.include((yield* Fiber.join(reader)).message, "the body timed out")
    }
  })

  test("with no timeout lasts while the server keeps sending, and ends when it falls silent", function*() {
    const server = yield* endless
    const bulkhead = yield* Bulkhead.make({ name: "api", limit: 1 })
    let chunks = 0
    const { stream } = yield* (yield* clientWith(bulkhead)).get(server.url)
    const reader = yield* start(Effect.flip(Stream.runForEach(stream, () => Effect.sync(() => chunks++))))
    for (let sent = 1; sent <= 3; sent++) {
      yield* eventually(() => chunks === sent)
      yield* TestClock.adjust("4 minutes")
      if (sent < 3) { for (const response of server.open) response.write("more") }
    }
    assert.strictEqual((yield* bulkhead.stats).active, 1)
    yield* TestClock.adjust("1 minute")
    assert.include(yield* bulkhead.stats, { active: 0, failed: 1 })
    assert.include((yield* Fiber.join(reader)).message, "stalled for 5m")
  })

  test("is cut off when its bulkhead drains", function*() {
    const server = yield* endless
    const bulkhead = yield* Bulkhead.make({ name: "api", limit: 1, drain: 0 })
    const reader = yield* start((yield* (yield* clientWith(bulkhead)).get(server.url)).text)
    yield* bulkhead.drain
    assert.strictEqual(yield* resultOf(Fiber.join(reader)), "HttpClientError")
    yield* eventually(() => server.open.size === 0)
  })
})

it.effect("an upgraded connection keeps its permit until its Scope closes", () =>
  Effect.gen(function*() {
    const server = yield* upstream((response) =>
      response.socket!.write("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
    )
    const bulkhead = yield* Bulkhead.make({ name: "api", limit: 1 })
    const client = (yield* HttpClient.HttpClient).pipe(ClientPolicy.protectStreaming(bulkhead, { readWithin: 10 }))
    yield* Effect.scoped(Effect.gen(function*() {
      yield* (yield* client.get(server.url, { headers: { connection: "upgrade", upgrade: "echo" } })).upgrade
      yield* TestClock.adjust("1 hour")
      assert.strictEqual((yield* bulkhead.stats).active, 1)
    }))
    assert.strictEqual((yield* bulkhead.stats).active, 0)
    yield* eventually(() => server.open.size === 0)
  }).pipe(Effect.provide(clients[1][1])))

it.live.each(["protect", "protectStreaming"] as const)(
  "%s returns its permit and aborts its request wherever the caller is interrupted",
  (mode) =>
    Effect.gen(function*() {
      const signals: Array<AbortSignal> = []
      const bulkhead = yield* Bulkhead.make({ name: "api", limit: 1 })
      const client = HttpClient.make((request, _, signal) => {
        signals.push(signal)
        return Effect.succeed(HttpClientResponse.fromWeb(request, new Response(new ReadableStream())))
      }).pipe(adapters[mode](bulkhead))
      const call = Effect.scoped(Effect.flatMap(client.get("http://127.0.0.1/"), (response) => response.text))
      for (let ops = 3; ops <= 64; ops += ops < 8 ? 1 : 7) {
        for (let steps = 0; steps < 160 / ops + 4; steps++) {
          const caller = yield* start(Effect.provideService(call, Scheduler.MaxOpsBeforeYield, ops))
          for (let i = 0; i < steps; i++) yield* Effect.yieldNow
          yield* Fiber.interrupt(caller)
          assert.strictEqual((yield* bulkhead.stats).active, 0, `${ops} operations, ${steps} steps`)
        }
      }
      assert.isNotEmpty(signals)
      assert.isTrue(signals.every(({ aborted }) => aborted))
    })
)
