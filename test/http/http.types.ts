import { type Cause, Effect, Layer, type Scope } from "effect"
import { type Bulkhead, Dependency, Fallback } from "effect-bulkhead"
import { ClientPolicy, ServerPolicy } from "effect-bulkhead/http"
import { type HttpClient, type HttpClientError, HttpRouter, type HttpServer, HttpServerResponse } from "effect/http"
import { expectTypeOf } from "vitest"

class Api extends Dependency.Service<Api>()("api", { timeout: 1, bulkhead: { limit: 1, partitions: { a: {} } } }) {}

type Errors = HttpClientError.HttpClientError | Cause.TimeoutError | Bulkhead.BulkheadError<"api">
type Client<R> = HttpClient.HttpClient.With<Errors, R>

declare const client: HttpClient.HttpClient
declare const api: Api["Service"]

expectTypeOf(client.pipe(ClientPolicy.protect(Api))).toEqualTypeOf<Client<Api>>()
expectTypeOf(client.pipe(ClientPolicy.protect(api))).toEqualTypeOf<Client<never>>()
expectTypeOf(client.pipe(ClientPolicy.protectStreaming(api.protect))).toEqualTypeOf<Client<Scope.Scope>>()
expectTypeOf(client.pipe(ClientPolicy.protect(({ url }) => Api.with({ key: url })))).toEqualTypeOf<Client<Api>>()

// @ts-expect-error A fallback has to answer with a response.
ClientPolicy.protect(Fallback.always(() => Effect.succeed("cached")))

const handler = Effect.andThen(Api.protect(Effect.fail("mine" as const)), Effect.succeed(HttpServerResponse.empty()))
const guarded = handler.pipe(ServerPolicy.protect(Api))
expectTypeOf<Effect.Error<typeof guarded>>().toEqualTypeOf<"mine">()

const server = HttpRouter.serve(
  HttpRouter.add("GET", "/", HttpServerResponse.empty()).pipe(Layer.provide(ServerPolicy.layer(Api)))
)
expectTypeOf<Layer.Services<typeof server>>().toEqualTypeOf<Api | HttpServer.HttpServer>()
