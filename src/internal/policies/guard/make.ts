import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import type { Classifier } from "../../compartment/Classifier.ts"
import { registerCompartment } from "../../compartment/description.ts"
import { type Kind, register } from "../../compartment/Registry.ts"
import type { Reporter } from "../../compartment/Reporter.ts"
import { counter, gauge } from "../../compartment/series.ts"
import { withHooks } from "../../kernel/Definition.ts"
import { guardPolicy } from "../../kernel/GuardRunner.ts"
import { Refusals } from "../../kernel/Refusals.ts"
import { clockOf } from "../../runtime/clock.ts"
import { Deciders, type MakeDecider } from "./Deciders.ts"
import type { Reason } from "./GuardError.ts"
import { UserGuard } from "./UserGuard.ts"

export const GuardStats = Schema.Struct({
  waiting: Schema.Int,
  admitted: Schema.Int,
  rejected: Schema.Int,
  rejections: Schema.Record(Schema.String, Schema.Int),
  gauges: Schema.Record(Schema.String, Schema.Number)
})

const gaugeOf = (guard: UserGuard, name: string): number =>
  guard.safely(() => guard.decider.gauges![name](guard.now)) ?? NaN

const statsOf = (guard: UserGuard): typeof GuardStats.Type => ({
  waiting: guard.waiting,
  admitted: guard.admitted,
  rejected: guard.refusals.total,
  rejections: guard.refusals.byReason,
  gauges: Object.fromEntries(Object.keys(guard.decider.gauges ?? {}).map((name) => [name, gaugeOf(guard, name)]))
})

const kindOf = (kind: string): Kind<UserGuard> => ({
  id: `guard ${kind}`,
  series: ({ decider, refusals }) => [
    gauge("guard.waiting", "Calls that a guard has told to wait", (guard) => guard.waiting, { guard: kind }),
    counter("guard.admitted", "Calls that a guard let through", (guard) => guard.admitted, { guard: kind }),
    ...Refusals.series<UserGuard>("guard.rejections", "Calls that a guard refused", Object.keys(refusals.byReason), {
      guard: kind
    }),
    ...Object.keys(decider.gauges ?? {}).map((name) =>
      gauge("guard.gauge", "A guard's own figure", (guard: UserGuard) => gaugeOf(guard, name), { guard: kind, name })
    )
  ],
  status: (guard) => ({
    guards: { [kind]: statsOf(guard) },
    problems: [
      ...guard.safely(() => guard.decider.problems?.(guard.now)) ?? [],
      ...guard.isOutdated ? [`the guard ${JSON.stringify(kind)} failed to take its new options`] : []
    ]
  })
})

/** `make` is the user's, and `values` its checked options. */
export const makeGuard = <P>(
  { kind, make, reasons }: {
    readonly kind: string
    readonly reasons: Readonly<Record<string, string>>
    readonly make: MakeDecider
  },
  values: unknown,
  reporter: Reporter,
  classifier: Classifier
): Effect.Effect<P, never, Scope.Scope> =>
  Effect.gen(function*() {
    const deciders = new Deciders(make, yield* Effect.context<Scope.Scope>())
    const decider = yield* deciders.start(values)
    const guard = new UserGuard(kind, reasons, decider, reporter, classifier, clockOf(yield* Effect.fiber))
    yield* registerCompartment(reporter.name)
    yield* register(kindOf(kind), reporter.name, guard)
    yield* Effect.addFinalizer(() => Effect.sync(() => guard.close()))
    return withHooks(guardPolicy<P, Reason>(guard, { stats: Effect.sync(() => statsOf(guard)) }), {
      drainable: guard,
      update: (next: unknown) => deciders.update(guard, next),
      refuseAsClosed: (caller) => guard.refusals.reject(guard.refuse("Closed"), caller)
    })
  })
