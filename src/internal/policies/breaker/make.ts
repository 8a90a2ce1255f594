import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { Classifier } from "../../compartment/Classifier.ts"
import { registerCompartment } from "../../compartment/description.ts"
import { register } from "../../compartment/Registry.ts"
import type { Reporter } from "../../compartment/Reporter.ts"
import { type Definition, type Owner, withHooks } from "../../kernel/Definition.ts"
import { guardPolicy } from "../../kernel/GuardRunner.ts"
import { refusal } from "../../kernel/Ticket.ts"
import { Breaker } from "./Breaker.ts"
import type { Reason } from "./CircuitBreakerError.ts"
import { DEFAULTS, type Settings, settings } from "./options.ts"
import { breakerKind, ownStatsOf, statsOf } from "./telemetry.ts"

const millisOf = (limit: unknown): number =>
  typeof limit === "number" ? limit : (limit as { readonly duration: number } | undefined)?.duration ?? Infinity

const withinDependency = (options: Settings, { options: { deadline, timeout } }: Owner): Settings => ({
  ...options,
  // Without a shorter timeout, the deadline is the only sign of a dependency that hangs.
  countDeadline: options.countDeadline ?? (deadline !== undefined && millisOf(timeout) >= millisOf(deadline))
})

export const makeBreaker = <P>(
  options: Settings,
  reporter: Reporter,
  classifier?: Classifier
): Effect.Effect<P, never, Scope.Scope> =>
  Effect.gen(function*() {
    const isAlone = classifier === undefined
    const breaker = new Breaker(options, reporter, new Classifier(options, classifier), yield* Effect.fiber, isAlone)
    yield* registerCompartment(reporter.name)
    yield* register(breakerKind, reporter.name, breaker)
    yield* Effect.addFinalizer(() => Effect.sync(() => breaker.changes.end()))
    const policy = guardPolicy<P, Reason>(breaker, {
      state: Effect.sync(() => ownStatsOf(breaker).state),
      stats: Effect.sync(() => statsOf(breaker)),
      changes: breaker.changes.stream,
      forceOpen: Effect.sync(() => breaker.forceOpen()),
      reset: Effect.sync(() => breaker.reset())
    })
    return withHooks(policy, {
      overrule: (option) => option === "forcedOpen" && breaker.forgetForceOpen(),
      update: (next: Settings, owner) => breaker.update(withinDependency(next, owner)),
      refuseAsClosed: (caller) => breaker.refusals.reject(refusal({ _tag: "Drained" }), caller)
    })
  })

export const breakerDefinition: Definition<Settings> = {
  key: "breaker",
  schema: settings,
  defaults: DEFAULTS,
  make: (options, owner) => makeBreaker(withinDependency(options, owner), owner.reporter, owner.classifier)
}
