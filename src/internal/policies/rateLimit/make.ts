import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import type * as Scope from "effect/Scope"
import type { Classifier } from "../../compartment/Classifier.ts"
import { registerCompartment } from "../../compartment/description.ts"
import { register } from "../../compartment/Registry.ts"
import type { Reporter } from "../../compartment/Reporter.ts"
import { type CallRules, checkClaim, type ClaimInput, invalidCall } from "../../kernel/Claim.ts"
import { type Definition, withHooks } from "../../kernel/Definition.ts"
import { type Guarding, guardPolicy, GuardRunner } from "../../kernel/GuardRunner.ts"
import { invalid, type Wrap, wrapWith } from "../../kernel/policy.ts"
import { checkCost, type Cost } from "./cost.ts"
import { settings } from "./options.ts"
import { CLOSED, Pacer } from "./Pacer.ts"
import type { Reason } from "./RateLimitError.ts"
import { defaults, rulesOf } from "./Rules.ts"
import { hasRemoteLimiter, storeIn, Unshared } from "./store.ts"
import { rateLimitKind, statsOf } from "./telemetry.ts"

export { RateLimitStats } from "./telemetry.ts"

type Settings = typeof settings.Type

const guardFor = (pacer: Pacer, cost: Cost): Guarding<Reason> => ({
  name: pacer.name,
  refusals: pacer.refusals,
  decide: (caller, enclosing, claim) => pacer.decide(caller, enclosing, claim, cost)
})

const policyOf = <P>(pacer: Pacer): P => {
  const rules: CallRules = {
    subject: `rate limit ${JSON.stringify(pacer.name)}`,
    fields: ["key", "priority", "cost"],
    partitions: undefined
  }
  const costOf = (input: unknown) => checkCost(rules, pacer.supply.rules.quotas, input)
  const policy = guardPolicy<P & Wrap, Reason>(pacer, {
    stats: Effect.sync(() => statsOf(pacer)),
    with: (call: ClaimInput & { readonly cost?: unknown }) => {
      const cost = Predicate.isObject(call)
        ? checkClaim(rules, call) ?? costOf(call.cost)
        : invalidCall(rules, "options", "an object", call)
      return cost instanceof Error
        ? guardPolicy(pacer, undefined, cost)
        : guardPolicy(guardFor(pacer, cost), undefined, call)
    }
  })
  return withHooks(policy, {
    drainable: pacer,
    refuseAsClosed: (caller) => pacer.refusals.reject(CLOSED, caller),
    update: (options: Settings) => pacer.update(rulesOf(options)),
    forCall: (call) => {
      if (call.cost === undefined) return policy
      const cost = costOf(call.cost)
      return cost instanceof Error ? invalid(cost) : wrapWith(new GuardRunner(guardFor(pacer, cost)))
    },
    beforeCall: (call) => {
      if (call.cost === undefined) return undefined
      const cost = costOf(call.cost)
      if (cost instanceof Error) return invalid(cost)
      const refused = pacer.tooHeavy(cost)
      return refused && (() => Effect.withFiber((fiber) => Effect.fail(pacer.refusals.reject(refused, fiber))))
    }
  })
}

/** Counting in this process alone would give each process of a fleet the whole quota. */
const ambiguousStore = (name: string): Error =>
  new Cause.IllegalArgumentError(
    `Rate limit ${JSON.stringify(name)} does not use Effect's RateLimiter, which is provided on a shared store. ` +
      "Provide RateLimit.layerRedis to share the limit among processes, or RateLimit.layerMemory to keep it in this one."
  )

export const makeRateLimit = <P>(
  options: Settings,
  reporter: Reporter,
  classifier: Classifier
): Effect.Effect<P, never, Scope.Scope> =>
  Effect.gen(function*() {
    const fiber = yield* Effect.fiber
    const hasStore = storeIn(fiber.context) !== undefined
    if (!hasStore && hasRemoteLimiter(fiber.context)) return yield* Effect.die(ambiguousStore(reporter.name))
    const pacer = new Pacer(rulesOf(options), classifier, reporter, fiber.getRef(Unshared))
    yield* registerCompartment(reporter.name)
    yield* register(rateLimitKind, reporter.name, pacer)
    yield* Effect.addFinalizer(() => Effect.suspend(() => (pacer.close(), pacer.supply.account?.close ?? Effect.void)))
    if (hasStore) pacer.supply.open(fiber)
    return policyOf<P>(pacer)
  })

export const rateLimitDefinition: Definition<Settings> = {
  key: "rateLimit",
  schema: settings,
  defaults,
  make: (options, { classifier, reporter }) => makeRateLimit(options, reporter, classifier)
}
