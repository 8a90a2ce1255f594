import * as Effect from "effect/Effect"
import * as RateLimiter from "effect/persistence/RateLimiter"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { registerCompartment } from "../../compartment/description.ts"
import { type Kind, register } from "../../compartment/Registry.ts"
import type { Reporter } from "../../compartment/Reporter.ts"
import { counter, gauge } from "../../compartment/series.ts"
import { type Definition, withHooks } from "../../kernel/Definition.ts"
import { guardPolicy } from "../../kernel/GuardRunner.ts"
import { Refusals } from "../../kernel/Refusals.ts"
import { refusal } from "../../kernel/Ticket.ts"
import { settings } from "./options.ts"
import { Pacer } from "./Pacer.ts"
import { rateLimitRejection, type Reason } from "./RateLimitError.ts"

export const RateLimitStats = Schema.Struct({
  limit: Schema.Int,
  windowMillis: Schema.Finite,
  queued: Schema.Int,
  admitted: Schema.Int,
  rejected: Schema.Int
})

const statsOf = ({ admitted, options, queued, refusals }: Pacer): typeof RateLimitStats.Type => ({
  limit: options.limit,
  windowMillis: options.window,
  queued,
  admitted,
  rejected: refusals.total
})

const kind: Kind<Pacer> = {
  id: "rate limit",
  series: () => [
    gauge("rate_limit.queued", "Calls that wait for a turn", (pacer) => pacer.queued),
    counter("rate_limit.admitted", "Turns given out", (pacer) => pacer.admitted),
    ...Refusals.series<Pacer>("rate_limit.rejections", "Calls that got no turn", rateLimitRejection.reasons)
  ],
  status: (pacer) => ({
    rateLimit: statsOf(pacer),
    problems: pacer.isStoreDown ? ["the rate limit's store did not answer"] : []
  })
}

export const makeRateLimit = <P>(
  options: typeof settings.Type,
  reporter: Reporter
): Effect.Effect<P, never, Scope.Scope | RateLimiter.RateLimiter> =>
  Effect.gen(function*() {
    const pacer = new Pacer(options, yield* RateLimiter.RateLimiter, reporter)
    yield* registerCompartment(reporter.name)
    yield* register(kind, reporter.name, pacer)
    yield* Effect.addFinalizer(() => Effect.sync(() => pacer.close()))
    return withHooks(guardPolicy<P, Reason>(pacer, { stats: Effect.sync(() => statsOf(pacer)) }), {
      drainable: pacer,
      refuseAsClosed: (caller) => pacer.refusals.reject(refusal({ _tag: "Closed" }), caller)
    })
  })

export const rateLimitDefinition: Definition<typeof settings.Type> = {
  key: "rateLimit",
  schema: settings,
  make: (options, { reporter }) => makeRateLimit(options, reporter)
}
