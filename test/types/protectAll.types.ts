import { Effect, type Option, type Ref, Schema, type Stream } from "effect"
import { type Bulkhead, Dependency } from "effect-bulkhead"
import type { LanguageModel } from "effect/ai"
import { HttpApi, type HttpApiClient, HttpApiEndpoint, HttpApiGroup } from "effect/http-api"
import { exactly, streams } from "./exactly.ts"

class Db extends Dependency.Service<Db>()("db", { bulkhead: { limit: 1 } }) {}

type Full = Bulkhead.BulkheadError<"db">
type UseProtect = Dependency.GenericMethod_UseProtectOnEachCall

const Api = HttpApi.make("api").add(
  HttpApiGroup.make("users").add(HttpApiEndpoint.get("count", "/users", { success: Schema.Int }))
)

declare const model: LanguageModel.LanguageModel
declare const api: HttpApiClient.ForApi<typeof Api>
declare const sdk: {
  find(id: string, limit?: number): Effect.Effect<1, "own">
  watch(): Stream.Stream<1, "own">
  readonly all: Stream.Stream<1>
  readonly optional?: () => Effect.Effect<1>
  readonly admin?: { drop(): Effect.Effect<1> }
  perhaps(): Effect.Effect<1> | undefined
  promised(): Promise<1>
  identity<A>(value: A): A
  readonly last: Option.Option<1>
  readonly count: Ref.Ref<number>
  cached<A>(value: A): Effect.Effect<A>
  transact<A, E>(work: Effect.Effect<A, E>): Effect.Effect<A, E>
  through<T>(work: T): T extends string ? Effect.Effect<1> : Effect.Effect<2>
  read(id: string): Effect.Effect<1>
  read(ids: ReadonlyArray<string>): Effect.Effect<ReadonlyArray<1>>
  either(id: string): Effect.Effect<1>
  either(id: number): Promise<1>
}

const saysUseProtect = <_ extends UseProtect>() => {}

export const methods = Effect.gen(function*() {
  const view = yield* Db.protectAll(sdk)
  exactly<1, "own" | Full>()(view.find("a"))
  streams<1, "own" | Full>()(view.watch())
  streams<1, Full>()(view.all)
  exactly<1, Full>()(view.optional!())
  exactly<1, Full>()(view.admin!.drop())
  exactly<1, Full>()(view.perhaps()!)
  exactly<[Promise<1>, 1, Option.Option<1>, Ref.Ref<number>]>()(
    Effect.succeed<[Promise<1>, 1, typeof view.last, typeof view.count]>(
      [view.promised(), view.identity(1), view.last, view.count]
    )
  )
  saysUseProtect<typeof view.cached>()
  saysUseProtect<typeof view.transact>()
  saysUseProtect<typeof view.through>()
  saysUseProtect<typeof view.read>()
  saysUseProtect<typeof view.either>()
})

export const effectsOwnClients = Effect.gen(function*() {
  const ai = yield* Db.protectAll(model)
  saysUseProtect<typeof ai.generateText>()
  saysUseProtect<typeof ai.generateObject>()
  saysUseProtect<typeof ai.streamText>()
  // @ts-expect-error The error names GenericMethod_UseProtectOnEachCall.
  ai.generateText({ prompt: "hello" })

  const client = yield* Db.protectAll(api)
  saysUseProtect<typeof client.users.count>()

  // What the error says to do is exact.
  const text = model.generateText({ prompt: "hello" })
  exactly<Effect.Success<typeof text>, Effect.Error<typeof text> | Full, Db>()(Db.protect(text))
  const parts = model.streamText({ prompt: "hello" })
  streams<Stream.Success<typeof parts>, Stream.Error<typeof parts> | Full, Db>()(Db.stream(parts))
  const count = api.users.count()
  exactly<number, Effect.Error<typeof count> | Full, Db>()(Db.protect(count))
})
