import { type Cause, Context, Effect, Stream } from "effect"
import {
  type Bulkhead,
  type CircuitBreaker,
  Dependency,
  Fallback,
  Guard,
  type RateLimit,
  Rejection,
  Timeout
} from "effect-bulkhead"
import { exactly, streams } from "./exactly.ts"

class Calendar extends Context.Service<Calendar, { readonly isHoliday: boolean }>()("Calendar") {}

const Curfew = Guard.define("curfew", {
  options: { on: Guard.flag({ default: false }) },
  reasons: { Night: "is asleep", Holiday: "is away" },
  make: ({ on }) =>
    Calendar.useSync(({ isHoliday }) => ({
      decide: () => on ? Guard.refuse("Night") : isHoliday ? Guard.refuse("Holiday") : Guard.admit()
    }))
})
const Quota = Guard.define("quota", { reasons: { Spent: "is spent" }, make: () => ({ decide: () => Guard.admit() }) })

type Curfew<Name extends string> = Guard.GuardError<Name, "curfew", "Night" | "Holiday" | Guard.CommonReason>
type Quota<Name extends string> = Guard.GuardError<Name, "quota", "Spent" | Guard.CommonReason>
type Refusals<Name extends string> =
  | Bulkhead.BulkheadError<Name>
  | CircuitBreaker.CircuitBreakerError<Name>
  | RateLimit.RateLimitError<Name>
  | Curfew<Name>
type Rest = "own" | Cause.TimeoutError

const later = () => Effect.succeed("later" as const)

// A matcher removes exactly its compartment's errors, wherever Effect takes a type guard.

declare const both: Effect.Effect<1, Refusals<"a"> | Refusals<"b"> | Rest>
declare const rows: Stream.Stream<1, Refusals<"a"> | Refusals<"b"> | Rest>

exactly<1 | "later", Refusals<"b"> | Rest>()(both.pipe(Effect.catchIf(Rejection.from("a"), later)))
const caught = Effect.catchIf(both, Rejection.from("a"), later)
exactly<1 | "later", Refusals<"b"> | Rest>()(caught)
exactly<1 | "later", Rest>()(both.pipe(Effect.catchIf(Rejection.isRejection, later)))
exactly<1, Refusals<"a"> | Refusals<"b"> | Rest>()(both.pipe(Effect.catchIf(Rejection.from("c"), Effect.fail)))
exactly<1 | Refusals<"a">, Refusals<"b"> | Rest>()(
  both.pipe(Effect.catchIf(Rejection.from("a"), (error) => Effect.succeed(error)))
)
streams<1, Refusals<"b"> | Rest>()(rows.pipe(Stream.catchIf(Rejection.from("a"), () => Stream.empty)))
streams<1 | "later", Refusals<"b"> | Rest>()(rows.pipe(Fallback.when(Rejection.from("a"), later).stream))

export const narrowed = (error: unknown, known: Refusals<"a"> | Refusals<"b"> | Rest) => {
  if (Rejection.from("a")(error)) exactly<Rejection.Rejection<"a">>()(Effect.succeed(error))
  if (Timeout.isExpired(error)) exactly<string>()(Effect.succeed(error.compartment))
  if (Rejection.from("a")(known)) exactly<Refusals<"a">>()(Effect.succeed(known))
  else exactly<Refusals<"b"> | Rest>()(Effect.succeed(known))
}

export const wide = <E>(generic: E, error: Error, loose: any, all: ReadonlyArray<unknown>) => [
  Rejection.isRejection(generic) && generic.reason._tag,
  Rejection.isRejection(error) && error.reason._tag,
  Rejection.isRejection(loose) ? loose.reason._tag : loose.message,
  all.filter(Rejection.isRejection).map(({ compartment }) => compartment),
  Effect.catchIf(Effect.fail(error), Rejection.from("a"), ({ reason }) => Effect.succeed(reason))
]

// A guard adds its own reasons and the common ones, under its kind and its compartment's name.

declare const work: Effect.Effect<1, "own">

class Mail extends Dependency.Service<Mail>()("mail", { guards: [Curfew({ on: true }), Quota()] }) {}
class Sms extends Dependency.Service<Sms>()("sms", { guards: [Quota()], timeout: 1 }) {}

exactly<1, "own" | Curfew<"mail"> | Quota<"mail">, Mail>()(work.pipe(Mail.protect))
exactly<1 | "later", Rest | Quota<"sms">, Mail | Sms>()(
  work.pipe(Sms.protect, Mail.protect, Effect.catchIf(Mail.refused, later))
)
exactly<1 | "Spent" | Guard.CommonReason, Rest, Sms>()(
  work.pipe(Sms.protect, Effect.catchTag("GuardError", (error) => Effect.succeed(error.reason._tag)))
)
exactly<1, "own" | Curfew<"mail"> | Quota<"mail">, Calendar>()(work.pipe(Mail.protect, Effect.provide(Mail.layer)))
exactly<Guard.Stats, never, Mail>()(Mail.use(({ curfew }) => curfew.stats))

export const alone = Effect.gen(function*() {
  const curfew = yield* Curfew.make({ name: "alone" })
  exactly<1, "own" | Curfew<"alone">>()(work.pipe(curfew))
  streams<1, Curfew<"alone">>()(Stream.make(1).pipe(curfew.stream))
})

Mail.layerWith({ curfew: { on: false } })
// @ts-expect-error A guard that the dependency does not have.
Sms.layerWith({ curfew: { on: false } })
// @ts-expect-error A misspelt option.
Curfew({ onn: true })
// @ts-expect-error A reason that the guard has not declared.
Guard.define("x", { reasons: { Yes: "" }, make: () => ({ decide: () => Guard.refuse("No") }) })
// @ts-expect-error The helper itself: `any` matches nothing.
exactly<1, "own">()(work as Effect.Effect<1, any>)
