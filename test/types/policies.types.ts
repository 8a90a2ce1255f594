import { type Cause, type Config, Context, Data, Effect, type Layer, Schedule, type Scope, Stream } from "effect"
import {
  Bulkhead,
  CircuitBreaker,
  Dependency,
  Fallback,
  Hedge,
  Limit,
  Policy,
  type RateLimit,
  Rejection,
  Retry,
  Timeout,
  Work
} from "effect-bulkhead"
import { exactly } from "./exactly.ts"

class QuoteError extends Data.TaggedError("QuoteError")<{ readonly status: number }> {}
class NoSuchAddress extends Data.TaggedError("NoSuchAddress") {}
class Client extends Context.Service<Client, { readonly url: string }>()("Client") {}

declare const quote: Effect.Effect<number, QuoteError | NoSuchAddress>
declare const plain: Effect.Effect<number>
const later = () => Effect.succeed("later" as const)

type Own = QuoteError | NoSuchAddress
type Full<Name extends string> = Bulkhead.BulkheadError<Name>
type Open<Name extends string> = CircuitBreaker.CircuitBreakerError<Name>

export const byHand = Effect.gen(function*() {
  const timeout = yield* Timeout.make("2 seconds")
  const bulkhead = yield* Bulkhead.make({ name: "delivery", limit: 8 })
  const db = yield* Bulkhead.make({ name: "db", limit: Limit.adaptive({ min: 1, max: 9 }), partitions: { a: {} } })
  const breaker = yield* CircuitBreaker.make({ name: "delivery" })
  const retry = yield* Retry.make({ idempotent: true, times: 2 })
  const hedge = yield* Hedge.make({ delay: 10, budget: retry.budget })

  exactly<number, Own>()(quote.pipe(retry, hedge))
  exactly<number, Own | Cause.TimeoutError | Full<"delivery"> | Open<"delivery">>()(
    quote.pipe(timeout, bulkhead, breaker, retry)
  )
  exactly<number | "later", Own | Full<"db">>()(
    quote.pipe(db, bulkhead, breaker, Fallback.when(Rejection.from("delivery"), later))
  )
  exactly<number | "later", Own | Cause.TimeoutError>()(
    quote.pipe(timeout, db, breaker, Fallback.when(Rejection.isRejection, later))
  )
  exactly<number | string, Own>()(
    quote.pipe(bulkhead, Fallback.when(Rejection.isRejection, (error) => Effect.succeed<string>(error.reason._tag)))
  )
  exactly<number, NoSuchAddress>()(quote.pipe(Fallback.tag("QuoteError", (error) => Effect.succeed(error.status))))
  exactly<number | "later">()(quote.pipe(Fallback.tag(["QuoteError", "NoSuchAddress"], later)))
  exactly<number, NoSuchAddress>()(
    quote.pipe(Fallback.when((error) => error instanceof QuoteError, (error) => Effect.succeed(error.status)))
  )
  exactly<number | "later", Own>()(
    quote.pipe(Fallback.when((error) => error._tag === "QuoteError" && error.status > 499, later))
  )
  exactly<number | Own["_tag"]>()(quote.pipe(Fallback.always((error) => Effect.succeed(error._tag))))
  exactly<number | { readonly url: string }, never, Client>()(quote.pipe(Fallback.always(() => Client)))

  exactly<number | "later", Own | Open<"delivery">>()(
    quote.pipe(Policy.pipeline(timeout, Fallback.tag("TimeoutError", later), breaker, retry))
  )
  exactly<number | "later", Own | Cause.TimeoutError>()(
    quote.pipe(Policy.pipeline(Fallback.tag("TimeoutError", later), timeout))
  )
  exactly<number | "later">()(quote.pipe(Policy.pipeline(timeout, bulkhead, Fallback.always(later))))
  exactly<number | "later", Own>()(
    quote.pipe(Policy.pipeline(bulkhead, Fallback.when(Rejection.from("delivery"), later)))
  )
  exactly<number, Own>()(quote.pipe(Policy.pipeline()))

  exactly<number, Own>()(quote.pipe(Policy.make((work) => Effect.withSpan(work, "quote"))))
  exactly<number, QuoteError>()(
    plain.pipe(Policy.make<QuoteError>((work) => Effect.tap(work, () => new QuoteError({ status: 1 }))))
  )
  // @ts-expect-error The work has no such error.
  quote.pipe(Fallback.tag("QuoteErorr", later))
  // @ts-expect-error A policy cannot raise an error that it has not declared.
  Policy.make((work) => Effect.tap(work, () => new NoSuchAddress()))

  const needy = yield* Retry.make({ idempotent: true, schedule: Schedule.tap(Schedule.recurs(1), () => Client) })
  exactly<number, Own, Client>()(quote.pipe(needy))

  exactly<void, Full<"db">, Scope.Scope>()(db.with({ partition: "a", weight: 2 }).scoped)
  exactly<Array<number>, Full<"db">>()(Stream.runCollect(db.stream(Stream.range(1, 2))))
  // @ts-expect-error No such partition.
  db.with({ partition: "b" })
  // @ts-expect-error It has no partitions.
  bulkhead.with({ partition: "a" })
  // @ts-expect-error A misspelt key.
  yield* Bulkhead.make({ name: "x", limit: 1, qeue: { size: 1, maxWait: 1 } })

  const lastGood = yield* Fallback.lastGood<number>({ maxEntries: 1, maxAge: 1 })
  exactly<Fallback.Answer<number>, Own>()(quote.pipe(lastGood("key")))
})

exactly<number, Cause.UnknownError>()(Work.tryPromise(() => Promise.resolve(1)))
exactly<number, NoSuchAddress>()(Work.tryPromise({ try: () => Promise.resolve(1), catch: () => new NoSuchAddress() }))

class Delivery extends Dependency.Service<Delivery>()("delivery", {
  timeout: "2 seconds",
  bulkhead: { limit: 8, queue: { size: 16, maxWait: "100 millis" }, partitions: { checkout: { reserved: 2 } } },
  breaker: {},
  retry: { times: 2 },
  deadline: "5 seconds",
  idempotent: true,
  isFailure: (error) => !(error instanceof NoSuchAddress)
}) {}
class Db extends Dependency.Service<Db>()("db", { bulkhead: { limit: 1 } }) {}
class Patient extends Dependency.Service<Patient>()("patient", { retry: { while: (error) => error !== null } }) {}
class Paced extends Dependency.Service<Paced>()("paced", { rateLimit: { limit: 1, window: "1 second" } }) {}

declare const production: boolean
class Maybe extends Dependency.Service<Maybe>()("maybe", { breaker: production ? { probes: 1 } : undefined }) {}
exactly<number, Open<"maybe">, Maybe>()(plain.pipe(Maybe.protect))

type Guards = Cause.TimeoutError | Full<"delivery"> | Open<"delivery">

exactly<number, Own | Guards, Delivery>()(quote.pipe(Delivery.protect))
exactly<number, Own | Guards, Delivery>()(quote.pipe(Delivery.with({ idempotent: false, partition: "checkout" })))
exactly<number, Full<"db">, Db>()(plain.pipe(Db.protect))
exactly<number, Own, Patient>()(quote.pipe(Patient.protect))
exactly<number, RateLimit.RateLimitError<"paced">, Paced>()(plain.pipe(Paced.protect))
exactly<number | "later", Own | Cause.TimeoutError | Full<"db">, Delivery | Db>()(
  quote.pipe(Db.protect, Delivery.protect, Fallback.when(Delivery.refused, later))
)
exactly<number, Own | Guards>()(quote.pipe(Delivery.protect, Effect.provide(Delivery.layer)))
exactly<Bulkhead.Stats, never, Delivery>()(Delivery.use(({ bulkhead }) => bulkhead.stats))
exactly<undefined, never, Db>()(Db.useSync(({ breaker }) => breaker))

export const layers: [
  Layer.Layer<Paced>,
  Layer.Layer<Delivery | Db, Config.ConfigError>,
  Layer.Layer<Delivery>
] = [
  Paced.layer,
  Dependency.layerConfig(Delivery, Db),
  Delivery.layerWith({ timeout: "1 second", bulkhead: { queue: { size: 1 } }, retry: { schedule: Schedule.recurs(1) } })
]

export const all = Effect.gen(function*() {
  const sdk = yield* Db.protectAll({
    quote: (_id: string) => quote,
    ping: plain,
    users: { list: () => plain },
    version: 3
  })
  exactly<number, Own | Full<"db">>()(sdk.quote("a"))
  exactly<number, Full<"db">>()(sdk.ping)
  exactly<number, Full<"db">>()(sdk.users.list())
  return sdk.version + 1
})

// @ts-expect-error The layer is missing.
void Effect.runPromise(plain.pipe(Delivery.protect))
// @ts-expect-error One dependency's layer does not stand in for another's.
void Effect.runPromise(plain.pipe(Delivery.protect, Effect.provide(Db.layer)))
// @ts-expect-error No such partition.
Delivery.with({ partition: "reports" })
// @ts-expect-error It has no bulkhead to take a key.
Patient.with({ key: "a" })
// @ts-expect-error A breaker would add an error that the type does not have.
Db.layerWith({ breaker: {} })
// @ts-expect-error A misspelt key.
Dependency.Service()("x", { timeout: 1, bulkhed: { limit: 1 } })
// @ts-expect-error A misspelt key, one level down.
Dependency.Service()("x", { bulkhead: { limit: 1, qeue: { size: 1, maxWait: 1 } } })
