import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Classifier } from "../../compartment/Classifier.ts"
import { type Kind, register } from "../../compartment/Registry.ts"
import type { Reporter } from "../../compartment/Reporter.ts"
import { counter } from "../../compartment/series.ts"
import { type Definition, withHooks } from "../../kernel/Definition.ts"
import { asPolicy, type Wrap, wrapWith } from "../../kernel/policy.ts"
import { Hedger, type Lender } from "./Hedger.ts"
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
  classifier: Classifier,
  lender?: Lender
): Effect.Effect<P, never, Scope.Scope> => {
  const hedger = new Hedger(options, reporter, classifier, lender)
  const [once, repeatable] = [false, true].map((idempotent) => asPolicy<Wrap>(wrapWith(hedger.stage(idempotent))))
  const pick = (call: { readonly idempotent: boolean }): Wrap => call.idempotent ? repeatable : once
  const policy = asPolicy<P>(
    wrapWith(hedger.stage(true)),
    { with: pick, stats: Effect.sync(() => hedger.stats) } as never
  )
  withHooks(policy, {
    // A caller that wants no retry wants one attempt.
    forCall: (call) => (call.hedge ?? call.retry) === false ? undefined : pick(call),
    update: (next: typeof settings.Type) => hedger.update(next)
  })
  return Effect.as(register(kind, reporter.name, hedger), policy)
}

export const hedgeDefinition: Definition<typeof settings.Type> = {
  key: "hedge",
  schema: settings,
  defaults: { times: 1 },
  make: (options, { classifier, policies, reporter }) =>
    makeHedge(options, reporter, classifier, policies.retry as Lender | undefined)
}
