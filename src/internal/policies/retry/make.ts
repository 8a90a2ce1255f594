import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { identity } from "effect/Function"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import type { Classifier } from "../../compartment/Classifier.ts"
import { type Kind, register } from "../../compartment/Registry.ts"
import type { Reporter } from "../../compartment/Reporter.ts"
import { counter } from "../../compartment/series.ts"
import { DEFAULT_BUDGET } from "../../kernel/Budget.ts"
import { type Definition, withHooks } from "../../kernel/Definition.ts"
import { asPolicy, type Wrap, wrapWith } from "../../kernel/policy.ts"
import { defaults, settings } from "./options.ts"
import { Retrier } from "./Retrier.ts"

type Settings = typeof settings.Type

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
  options: Settings,
  idempotent: boolean,
  reporter: Reporter,
  classifier: Classifier,
  prepare: (options: Settings) => Settings = identity
): Effect.Effect<P, never, Scope.Scope> => {
  const retrier = new Retrier(prepare(options), reporter, classifier)
  const [once, repeatable] = [false, true].map((idempotent) => asPolicy<Wrap>(wrapWith(retrier.stage(idempotent))))
  const pick = (call: { readonly idempotent?: boolean }): Wrap => call.idempotent === true ? repeatable : once
  const policy = asPolicy<P>(wrapWith(retrier.stage(idempotent)), {
    with: pick,
    stats: Effect.sync(() => retrier.stats)
  } as never)
  Object.defineProperty(policy, "budget", { enumerable: true, get: () => retrier.budget ?? false })
  withHooks(policy, {
    forCall: (call) => call.retry === false ? undefined : pick(call),
    update: (next: Settings) => retrier.update(prepare(next))
  })
  return Effect.as(register(kind, reporter.name, retrier), policy)
}

/** The Schedule's services come from the layer, so that calls need none. */
const withServices = (context: Context.Context<never>) => (options: Settings): Settings => ({
  ...options,
  schedule: options.schedule && Schedule.fromStep(Effect.map(
    Effect.provideContext(Schedule.toStep(options.schedule), context),
    (step) => (now: number, error: unknown) => Effect.provideContext(step(now, error), context)
  ))
})

export const retryDefinition: Definition<Settings> = {
  key: "retry",
  schema: settings,
  defaults: ({ schedule }: typeof settings.Type) => ({
    ...schedule === undefined ? defaults : { maxDelay: defaults.maxDelay },
    budget: DEFAULT_BUDGET
  }),
  make: (options, { classifier, options: { idempotent }, reporter }) =>
    Effect.contextWith((context: Context.Context<never>) =>
      makeRetry<Wrap>(options, idempotent === true, reporter, classifier, withServices(context))
    )
}
