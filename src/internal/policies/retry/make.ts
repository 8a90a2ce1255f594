import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import type { Classifier } from "../../compartment/Classifier.ts"
import { type Kind, register } from "../../compartment/Registry.ts"
import type { Reporter } from "../../compartment/Reporter.ts"
import { counter } from "../../compartment/series.ts"
import { type Definition, withHooks } from "../../kernel/Definition.ts"
import { asPolicy, type Wrap, wrapWith } from "../../kernel/policy.ts"
import { settings } from "./options.ts"
import { Retrier } from "./Retrier.ts"

const kind: Kind<Retrier> = {
  id: "retry",
  series: () => [
    counter("retry.attempts", "Retries scheduled", ({ stats }) => stats.retries),
    counter(
      "retry.withheld",
      "Retries not made because the call may have had an effect",
      ({ stats }) => stats.withheld
    ),
    counter("retry.budget.refusals", "Retries that the budget refused", ({ stats }) => stats.budgetRefusals)
  ]
}

export const makeRetry = <P>(
  options: typeof settings.Type,
  idempotent: boolean,
  reporter: Reporter,
  classifier: Classifier
): Effect.Effect<P, never, Scope.Scope> => {
  const retrier = new Retrier(options, reporter, classifier)
  const [once, repeatable] = [false, true].map((idempotent) => asPolicy<Wrap>(wrapWith(retrier.stage(idempotent))))
  const pick = (call: { readonly idempotent?: boolean }): Wrap => call.idempotent === true ? repeatable : once
  const policy = asPolicy<P>(wrapWith(retrier.stage(idempotent)), {
    with: pick,
    budget: retrier.budget ?? false,
    stats: Effect.sync(() => retrier.stats)
  } as never)
  withHooks(policy, { forCall: (call) => call.retry === false ? undefined : pick(call) })
  return Effect.as(register(kind, reporter.name, retrier), policy)
}

/** The Schedule's services come from the layer, so that calls need none. */
const withServices = (schedule: Schedule.Schedule<unknown>) =>
  Effect.map(Effect.context<never>(), (context) =>
    Schedule.fromStep(Effect.map(
      Effect.provideContext(Schedule.toStep(schedule), context),
      (step) => (now: number, error: unknown) => Effect.provideContext(step(now, error), context)
    )))

export const retryDefinition: Definition<typeof settings.Type> = {
  key: "retry",
  schema: settings,
  make: Effect.fnUntraced(function*(options, owner) {
    const schedule = options.schedule && (yield* withServices(options.schedule))
    const idempotent = owner.options.idempotent === true
    return yield* makeRetry<Wrap>({ ...options, schedule }, idempotent, owner.reporter, owner.classifier)
  })
}
