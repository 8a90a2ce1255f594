import { type Cause, Context, type Duration, Effect, Schedule, Stream } from "effect"
import {
  Bulkhead,
  CircuitBreaker,
  Dependency,
  Execution,
  Fallback,
  Hedge,
  Policy,
  RateLimit,
  Retry,
  Timeout,
  Work
} from "effect-bulkhead"
import { FleetBulkhead } from "effect-bulkhead/fleet"
import { Chaos } from "effect-bulkhead/testing"
import { exactly, streams } from "./exactly.ts"

class Client extends Context.Service<Client, { readonly url: string }>()("Client") {}

declare const work: Effect.Effect<1, "own">
declare const rows: Stream.Stream<1, "own", Client>
const later = () => Effect.succeed("later" as const)

type Late = Cause.TimeoutError
type Full<Name extends string> = Bulkhead.BulkheadError<Name>

export const eachPolicyOnAStream = Effect.gen(function*() {
  const timeout = yield* Timeout.make(1)
  const bulkhead = yield* Bulkhead.make({ name: "a", limit: 1 })
  const breaker = yield* CircuitBreaker.make({ name: "a" })
  const rateLimit = yield* RateLimit.make({ name: "a", limit: 1, window: 1 })
  const fleet = yield* FleetBulkhead.make({ name: "a", limit: 1 })
  const hedge = yield* Hedge.make({ delay: 1 })
  const chaos = yield* Chaos.make()
  const retry = yield* Retry.make({ idempotent: true, schedule: Schedule.tap(Schedule.forever, () => Effect.fail(2)) })

  streams<1, "own" | Late, Client>()(rows.pipe(timeout.stream))
  streams<1, "own" | Full<"a">, Client>()(rows.pipe(bulkhead.with({ key: "k" }).stream))
  streams<1, "own" | CircuitBreaker.CircuitBreakerError<"a">, Client>()(rows.pipe(breaker.stream))
  streams<1, "own" | RateLimit.RateLimitError<"a">, Client>()(rows.pipe(rateLimit.stream))
  streams<1, "own" | Full<"a"> | FleetBulkhead.LeaseLostError<"a">, Client>()(rows.pipe(fleet.stream))
  streams<1, "own", Client>()(rows.pipe(hedge.stream, Execution.with({ key: "k" }).stream))
  streams<1, "own" | Chaos.ChaosError, Client>()(rows.pipe(chaos.stream))
  streams<1, "own" | number, Client>()(rows.pipe(retry.with({ idempotent: false }).stream))
  streams<1 | "later", never, Client>()(rows.pipe(Fallback.always(later).stream))
  streams<1 | "later", "own" | Full<"a">, Client>()(
    rows.pipe(Policy.pipeline(timeout, bulkhead, Fallback.tag("TimeoutError", later)).stream)
  )
})

declare const tokens: AsyncIterable<1>
streams<1, "broke">()(Work.fromAsyncIterable(async () => tokens, () => "broke" as const))

class Db extends Dependency.Service<Db>()("db", { bulkhead: { limit: 1 }, retry: {} }) {}

streams<1, "own" | Full<"db">, Client | Db>()(rows.pipe(Db.stream))
streams<1, "own" | Full<"db">, Client | Db>()(rows.pipe(Db.with({ key: "k" }).stream))
streams<1, "own" | Full<"db"> | Late, Client | Db>()(rows.pipe(Db.with({ deadline: 1 }).stream))

// A time for one call adds TimeoutError, and nothing else does.

declare const perhaps: Duration.Input | undefined
declare const db: Db["Service"]

exactly<1, "own" | Full<"db"> | Late, Db>()(work.pipe(Db.with({ timeout: "1 second" })))
exactly<1, "own" | Full<"db"> | Late, Db>()(work.pipe(Db.with({ deadline: "1 second", key: "k" })))
exactly<1, "own" | Full<"db"> | Late, Db>()(work.pipe(Db.with({ timeout: perhaps })))
exactly<1, "own" | Full<"db"> | Late>()(work.pipe(db.with({ timeout: 1 })))
exactly<1, "own" | Full<"db">, Db>()(work.pipe(Db.with({ timeout: undefined, retry: false, onLate: () => {} })))
declare const refund: Effect.Effect<void, "refund", "ledger">
exactly<1, "own" | Full<"db">, Db | "ledger">()(work.pipe(Db.with({ onLate: () => refund })))
// @ts-expect-error A misspelt key.
Db.with({ timeOut: 1 })

// @ts-expect-error It has to say whether the work is safe to repeat.
Retry.make({ times: 2 })
// @ts-expect-error The same with no options at all.
Retry.make()
// @ts-expect-error Not a verdict.
Retry.make({ idempotent: true, classify: () => "fatal" })
