import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Classifier } from "../../compartment/Classifier.ts"
import { type Kind, register } from "../../compartment/Registry.ts"
import type { Reporter } from "../../compartment/Reporter.ts"
import { counter } from "../../compartment/series.ts"
import type { Budget } from "../../kernel/Budget.ts"
import { type Definition, withHooks } from "../../kernel/Definition.ts"
import { asPolicy, type Wrap, wrapWith } from "../../kernel/policy.ts"
import { Hedger } from "./Hedger.ts"
import { settings } from "./options.ts"

const kind: Kind<Hedger> = {
  id: "hedge",
  series: () => [
    counter("hedge.attempts", "Hedges that ran", ({ stats }) => stats.sent),
    counter("hedge.wins", "Hedges whose answer was used", ({ stats }) => stats.won),
    counter("hedge.budget.refusals", "Hedges that the budget refused", ({ stats }) => stats.budgetRefusals)
  ],
  status: ({ stats: { sent, won } }) => ({ hedge: { sent, won } })
}

export const makeHedge = <P>(
  options: typeof settings.Type,
  reporter: Reporter,
  classifier: Classifier
): Effect.Effect<P, never, Scope.Scope> => {
  const hedger = new Hedger(options, reporter, classifier)
  const [once, repeatable] = [false, true].map((idempotent) => asPolicy<Wrap>(wrapWith(hedger.stage(idempotent))))
  const pick = (call: { readonly idempotent: boolean }): Wrap => call.idempotent ? repeatable : once
  const policy = asPolicy<P>(
    wrapWith(hedger.stage(true)),
    { with: pick, stats: Effect.sync(() => hedger.stats) } as never
  )
  // A caller that wants no retry wants one attempt.
  withHooks(policy, { forCall: (call) => (call.hedge ?? call.retry) === false ? undefined : pick(call) })
  return Effect.as(register(kind, reporter.name, hedger), policy)
}

export const hedgeDefinition: Definition<typeof settings.Type> = {
  key: "hedge",
  schema: settings,
  make: (options, { classifier, policies, reporter }) => {
    const retry = policies.retry as { readonly budget: Budget | false } | undefined
    return makeHedge({ ...options, budget: options.budget ?? (retry?.budget || undefined) }, reporter, classifier)
  }
}
