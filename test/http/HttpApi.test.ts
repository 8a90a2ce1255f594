import { assert, it } from "@effect/vitest"
import { Effect, Fiber, Layer, Schema } from "effect"
import { Bulkhead, CircuitBreaker, Policy } from "effect-bulkhead"
import { ServerPolicy } from "effect-bulkhead/http"
import { FakeDependency } from "effect-bulkhead/testing"
import { HttpRouter, HttpServerResponse } from "effect/http"
import {
  HttpApi,
  HttpApiBuilder,
  HttpApiEndpoint,
  HttpApiError,
  HttpApiGroup,
  HttpApiMiddleware
} from "effect/http-api"
import { defectOf, start } from "../support.ts"
import { call, serve, until } from "./support.ts"

class GroupLimit extends HttpApiMiddleware.Service<GroupLimit>()("GroupLimit") {}
class EndpointLimit extends HttpApiMiddleware.Service<EndpointLimit>()("EndpointLimit") {}
class Missing extends Schema.TaggedError<Missing>()("Missing", {}, { httpApiStatus: 404 }) {}
class Broken extends Schema.TaggedError<Broken>()("Broken", {}) {}

const Api = HttpApi.make("api").add(
  HttpApiGroup.make("shop").add(
    HttpApiEndpoint.get("work", "/work").middleware(EndpointLimit),
    HttpApiEndpoint.post("order", "/order", { payload: Schema.Struct({ count: Schema.Int }) }),
    HttpApiEndpoint.get("item", "/item/:id", {
      params: { id: Schema.FiniteFromString },
      error: [Missing, Broken, HttpApiError.InternalServerError]
    })
  ).middleware(GroupLimit),
  HttpApiGroup.make("other").add(HttpApiEndpoint.get("ping", "/ping"))
).prefix("/v1")

const Other = HttpApiBuilder.group(Api, "other", (handlers) => handlers.handle("ping", () => Effect.void))

const none = Policy.pipeline()

const routes = (
  policies: Partial<Record<"api" | "group" | "endpoint", Policy.Policy<ServerPolicy.Answered>>>,
  work: Effect.Effect<void, unknown> = Effect.void
) =>
  HttpApiBuilder.layer(Api).pipe(
    Layer.provide([
      Other,
      HttpApiBuilder.group(Api, "shop", (handlers) =>
        handlers.handleAll({
          work: () => Effect.orDie(work),
          order: () => Effect.void,
          item: ({ params }) =>
            Effect.fail([new Missing(), new Broken(), new HttpApiError.InternalServerError()][params.id])
        }))
    ]),
    Layer.provide([
      Layer.succeed(GroupLimit, ServerPolicy.protect(policies.group ?? none)),
      Layer.succeed(EndpointLimit, ServerPolicy.protect(policies.endpoint ?? none)),
      ServerPolicy.layer(policies.api ?? none)
    ])
  )

const statuses = (url: string, ...requests: Array<string>) =>
  Effect.forEach(requests, (request) => {
    const [method, path] = request.split(" ")
    return Effect.map(call(`${url}/v1${path}`, { method }), ({ status }) => status)
  })

for (const level of ["api", "group"]) {
  it.live(`a breaker on the ${level} counts 5xx answers, and never 4xx`, () =>
    Effect.gen(function*() {
      const breaker = yield* CircuitBreaker.make({ name: "route" })
      const url = yield* serve(routes({ [level]: breaker }))
      assert.deepStrictEqual(yield* statuses(url, "POST /order", "GET /item/abc", "GET /item/0"), [400, 400, 404])
      assert.include(yield* breaker.stats, { calls: 3, failures: 0 })
      assert.deepStrictEqual(yield* statuses(url, "GET /item/1", "GET /item/2"), [500, 500])
      assert.include(yield* breaker.stats, { calls: 5, failures: 2 })
    }))
}

const whileFull = { api: [503, 503, 503], group: [503, 503, 204], endpoint: [503, 404, 204] }

for (const [level, expected] of Object.entries(whileFull)) {
  it.live(`a limit on the ${level} covers that and no more`, () =>
    Effect.gen(function*() {
      const work = yield* FakeDependency.make()
      const url = yield* serve(routes({ [level]: yield* Bulkhead.make({ name: "route", limit: 1 }) }, work.call))
      const first = yield* start(statuses(url, "GET /work"))
      yield* until(work.running, (running) => running === 1)
      assert.deepStrictEqual(yield* statuses(url, "GET /work", "GET /item/0", "GET /ping"), expected)
      yield* work.finish
      assert.deepStrictEqual(yield* Fiber.join(first), [204])
    }))
}

it.live("a refusal by an endpoint's limit, or by a dependency, does not count against the API's breaker", () =>
  Effect.gen(function*() {
    const api = yield* CircuitBreaker.make({ name: "api" })
    const full = yield* Bulkhead.make({ name: "full", limit: 0 })
    for (const layer of [routes({ api, endpoint: full }), routes({ api }, full(Effect.void))]) {
      assert.deepStrictEqual(yield* statuses(yield* serve(layer), "GET /work"), [503])
    }
    assert.strictEqual((yield* api.stats).calls, 0)
  }))

it.live("a layer that reaches no route stops the server from starting", () =>
  Effect.gen(function*() {
    const policy = ServerPolicy.layer(none)
    const route = HttpRouter.add("GET", "/", HttpServerResponse.empty())
    const onGroup = HttpApiBuilder.layer(HttpApi.make("api").add(Api.groups.other)).pipe(
      Layer.provide(Layer.provide(Other, policy))
    )
    const message = "ServerPolicy.layer protects no route"
    assert.include(yield* defectOf(serve(Layer.merge(route, policy))), message)
    assert.include(yield* defectOf(serve(onGroup)), message)
    assert.include(yield* defectOf(serve(Layer.merge(onGroup, Layer.provide(route, policy)))), message)
  }))
