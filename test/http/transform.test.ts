import { OpenAiClient, OpenAiLanguageModel } from "@effect/ai-openai-compat"
import { assert, describe, it } from "@effect/vitest"
import { Cause, Context, Effect, Fiber, Layer, Schema, Stream } from "effect"
import { Bulkhead, CircuitBreaker, Dependency, Rejection, Retry, Timeout } from "effect-bulkhead"
import { ClientPolicy, ServerPolicy } from "effect-bulkhead/http"
import { LanguageModel } from "effect/ai"
import { FetchHttpClient, HttpClient, HttpRouter, HttpServerResponse } from "effect/http"
import { HttpApi, HttpApiClient, HttpApiEndpoint, HttpApiGroup } from "effect/http-api"
import { Rpc, RpcClient, RpcGroup, RpcSerialization, RpcServer } from "effect/rpc"
import { TestClock } from "effect/testing"
import { call, eventually, serve, until, upstream, withTimePassing } from "./support.ts"

class Remote extends Dependency.Service<Remote>()("remote", {
  timeout: "1 second",
  bulkhead: { limit: 1 },
  breaker: {}
}) {}

const Services = Layer.mergeAll(Remote.layer, FetchHttpClient.layer, RpcSerialization.layerNdjson)

const Api = HttpApi.make("api").add(
  HttpApiGroup.make("stock").add(HttpApiEndpoint.get("count", "/count", { success: Schema.Int }))
)

const Rpcs = RpcGroup.make(Rpc.make("Count", { success: Schema.Int }))

const apiAt = Effect.fnUntraced(function*(baseUrl: string) {
  const client = yield* HttpApiClient.make(Api, { baseUrl, transformClient: ClientPolicy.transform(yield* Remote) })
  return client.stock.count()
})

const rpcAt = Effect.fnUntraced(function*(url: string) {
  const protocol = RpcClient.layerProtocolHttp({ url, transformClient: ClientPolicy.transform(yield* Remote) })
  return (yield* Effect.provide(RpcClient.make(Rpcs), yield* Layer.build(protocol))).Count()
})

const modelAt = Effect.fnUntraced(function*(apiUrl: string) {
  const client = OpenAiClient.layer({ apiUrl, transformClient: ClientPolicy.transform(yield* Remote) })
  const model = OpenAiLanguageModel.layer({ model: "mock" }).pipe(Layer.provide(client))
  return Context.get(yield* Layer.build(model), LanguageModel.LanguageModel)
})

type Connect = (url: string) => Effect.Effect<
  Effect.Effect<unknown, unknown>,
  never,
  Effect.Services<ReturnType<typeof rpcAt>>
>

const clients: Record<string, Connect> = {
  HttpApi: apiAt,
  Rpc: rpcAt,
  AI: (url) => Effect.map(modelAt(url), (model) => model.generateText({ prompt: "Hello" }))
}

const token = (content: string) => {
  const choices = [{ index: 0, delta: { content }, finish_reason: null }]
  return `data: ${JSON.stringify({ id: "1", object: "chat.completion.chunk", model: "mock", created: 1, choices })}\n\n`
}

const active = Effect.map(Remote.use((remote) => remote.bulkhead.stats), (stats) => stats.active)

for (const [name, connect] of Object.entries(clients)) {
  describe(`ClientPolicy.transform in the ${name} client`, () => {
    /** A request that the bulkhead refuses, as another holds its only permit. */
    const refused = Effect.gen(function*() {
      const server = yield* upstream(() => {})
      const request = yield* connect(server.url)
      yield* Effect.forkScoped(request)
      yield* eventually(() => server.requests === 1)
      return request
    })

    it.effect("a rejection can be recognised, is not retried, and opens no breaker further out", () =>
      Effect.gen(function*() {
        const request = yield* refused
        const breaker = yield* CircuitBreaker.make({ name: "outer" })
        const retry = yield* Retry.make({ times: 2, idempotent: true })
        for (let i = 0; i < 30; i++) {
          const error = yield* Effect.flip(retry(breaker(request)))
          assert.isFalse(Rejection.isRejection(error))
          assert.isTrue(Remote.refused(ClientPolicy.unwrap(error)))
        }
        assert.strictEqual((yield* retry.stats).retries, 0)
      }).pipe(Effect.provide(Services)))

    it.effect("a route answers its rejection with 503", () =>
      Effect.gen(function*() {
        const handler = Effect.as(Effect.orDie(yield* refused), HttpServerResponse.empty())
        const url = yield* serve(Layer.merge(HttpRouter.add("GET", "/", handler), ServerPolicy.layerProblems))
        assert.strictEqual((yield* call(url)).status, 503)
      }).pipe(Effect.provide(Services)))

    it.effect("a timeout can be recognised, and a call that is not idempotent is not repeated after it", () =>
      Effect.gen(function*() {
        const server = yield* upstream(() => {})
        const retry = yield* Retry.make({ times: 2, idempotent: false })
        const fiber = yield* Effect.forkChild(Effect.flip(retry(yield* connect(server.url))))
        yield* eventually(() => server.requests === 1)
        yield* TestClock.adjust("1 second")
        assert.isTrue(Timeout.isExpired(ClientPolicy.unwrap(yield* Fiber.join(fiber))))
        yield* eventually(() => server.open.size === 0)
        assert.strictEqual(yield* active, 0)
      }).pipe(Effect.provide(Services)))
  })
}

describe("ClientPolicy.transform", () => {
  it.effect("a streamed answer keeps its permit, outlasts the timeout while it flows, and times out when it stalls", () =>
    Effect.gen(function*() {
      const server = yield* upstream((response) =>
        response.writeHead(200, { "content-type": "text/event-stream" }).write(token("0"))
      )
      const text: Array<string> = []
      const reader = yield* (yield* modelAt(server.url)).streamText({ prompt: "Count" }).pipe(
        Stream.runForEach((part) => Effect.sync(() => part.type === "text-delta" && text.push(part.delta))),
        Effect.flip,
        Effect.forkChild
      )
      for (let sent = 1; sent < 4; sent++) {
        yield* eventually(() => text.length === sent)
        yield* TestClock.adjust("600 millis")
        assert.strictEqual(yield* active, 1)
        for (const response of server.open) response.write(token(String(sent)))
      }
      yield* eventually(() => text.length === 4)
      const error = yield* withTimePassing(Fiber.join(reader), 500)
      assert.isTrue(Cause.isTimeoutError(ClientPolicy.unwrap(error)))
      assert.strictEqual(yield* active, 0)
    }).pipe(Effect.provide(Services)))

  it.effect("a reader that leaves a streamed answer gives back the permit and the connection", () =>
    Effect.gen(function*() {
      const server = yield* upstream((response) => response.write(token("Hello")))
      yield* Stream.runHead((yield* modelAt(server.url)).streamText({ prompt: "Hello" }))
      assert.strictEqual(yield* active, 0)
      yield* eventually(() => server.open.size === 0)
    }).pipe(Effect.provide(Services)))

  it.effect("Rpc calls in a row each find the permit free, and count as successes", () =>
    Effect.gen(function*() {
      const url = yield* serve(
        RpcServer.layerHttp({ group: Rpcs, path: "/", protocol: "http" }).pipe(
          Layer.provide(Rpcs.toLayer({ Count: () => Effect.succeed(7) }))
        )
      )
      const count = yield* rpcAt(url)
      for (let i = 0; i < 20; i++) assert.strictEqual(yield* count, 7)
      yield* until(active, (permits) => permits === 0)
      assert.strictEqual((yield* Remote.use((remote) => remote.bulkhead.stats)).succeeded, 20)
    }).pipe(Effect.provide(Services)))

  it.effect("JSON that breaks off is asked for again", () =>
    Effect.gen(function*() {
      const server = yield* upstream((response, number) => {
        response.writeHead(200, { "content-type": "application/json" })
        if (number === 1) response.write("1", () => response.destroy())
        else response.end("12")
      })
      const transformClient = ClientPolicy.transform(yield* Retry.make({ times: 1, idempotent: true }))
      const client = yield* HttpApiClient.make(Api, { baseUrl: server.url, transformClient })
      assert.strictEqual(yield* withTimePassing(client.stock.count(), 50), 12)
    }).pipe(Effect.provide(Services)))

  it.effect("the wrapped client's own errors stay as they are", () =>
    Effect.gen(function*() {
      const failing = HttpClient.transformResponse(yield* HttpClient.HttpClient, () => Effect.fail("mine" as const))
      const client = failing.pipe(ClientPolicy.transform(yield* Bulkhead.make({ name: "one", limit: 1 })))
      assert.strictEqual(yield* Effect.flip(client.get("http://127.0.0.1/")), "mine")
      // @ts-expect-error The class requires its service, for which the client's type has no room.
      ClientPolicy.transform(Remote)
    }).pipe(Effect.provide(Services)))
})
