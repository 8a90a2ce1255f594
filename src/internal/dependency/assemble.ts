import * as Effect from "effect/Effect"
import { Classifier } from "../compartment/Classifier.ts"
import { registerCompartment } from "../compartment/description.ts"
import { register } from "../compartment/Registry.ts"
import { makeReporter } from "../compartment/Reporter.ts"
import type { CallRules } from "../kernel/Claim.ts"
import { type Hooks, hooksOf } from "../kernel/Definition.ts"
import { makeDrain } from "../kernel/drain.ts"
import { DEFAULT_STUCK_AFTER, Leftovers } from "../kernel/Leftovers.ts"
import { asPolicy, invalid, type Wrap, wrapWith } from "../kernel/policy.ts"
import { overdue } from "../kernel/TimeLimit.ts"
import type { AnyFiber } from "../runtime/clock.ts"
import { CALL_FIELDS, type CallInput, checkCall } from "./callOptions.ts"
import { Calls, callsKind } from "./Calls.ts"
import { Pipeline } from "./DependencyCall.ts"
import type { Plan } from "./options.ts"

/** A dependency's service. It also has each policy, under that policy's key. */
export interface Service {
  readonly protect: Wrap
  readonly with: (options: CallInput) => Wrap
  readonly drain: Effect.Effect<void>
}

/** The error of a policy that can refuse, which is in the dependency's type. With no such policy it has to be a defect. */
const closedError = (name: string, all: ReadonlyArray<Hooks>) => {
  const hooks = all.findLast(({ hasPermits }) => hasPermits) ?? all.find((hooks) => hooks.refuseAsClosed !== undefined)
  const message = `Dependency ${JSON.stringify(name)} is closed: it was drained, or the scope of its layer has ended`
  return (caller: AnyFiber) =>
    hooks === undefined ? Effect.die(new Error(message)) : Effect.fail(hooks.refuseAsClosed!(caller))
}

/** Makes the policies that a plan asks for, and joins them in the order of their definitions. */
export const assemble: (plan: Plan) => Effect.Effect<Service, unknown, unknown> = Effect.fnUntraced(
  function*({ definitions, name, options }) {
    const reporter = yield* makeReporter(name)
    const classifier = new Classifier(options)
    yield* registerCompartment(name, options.description)
    const policies: Record<string, Wrap> = {}
    for (const { always, key, make } of definitions.toReversed()) {
      if (options[key] === undefined && always !== true) continue
      policies[key] = yield* make(options[key] as never, { reporter, classifier, options, policies })
    }
    const innermostFirst = Object.values(policies).toReversed()
    const hooks = innermostFirst.map(hooksOf)

    const hasPermits = hooks.some(({ hasPermits }) => hasPermits)
    const stuckAfter = () => options.stuckAfter ?? DEFAULT_STUCK_AFTER
    const calls = new Calls(
      reporter,
      classifier,
      hasPermits ? undefined : new Leftovers("Dependency", stuckAfter, reporter)
    )
    yield* register(callsKind, name, calls)

    if (options.shed !== undefined) { for (const { shedBacklog } of hooks) shedBacklog?.() }

    const timeToDrain = () => {
      const times = hooks.flatMap(({ drainMillis }) => drainMillis?.() ?? [])
      return options.drain ?? (times.length === 0 ? undefined : Math.max(...times))
    }
    const parts = hooks.flatMap(({ drainable }) => drainable ?? []).toReversed()
    for (const part of parts) part.belongTo?.(calls)
    const drain = makeDrain(
      [calls, ...parts],
      timeToDrain
    ).pipe(Effect.andThen(Effect.forEach(hooks, ({ afterDrain }) => afterDrain ?? Effect.void, { discard: true })))
    yield* Effect.addFinalizer(() => drain)

    const ifClosed = closedError(name, hooks)
    const rules: CallRules = {
      subject: `dependency ${JSON.stringify(name)}`,
      fields: CALL_FIELDS,
      partitions: hooks.find(({ partitions }) => partitions !== undefined)?.partitions
    }
    const policyFor = (input: CallInput): Wrap => {
      const call = checkCall(rules, input, options.idempotent === true)
      if (call instanceof Error) return asPolicy(invalid(call))
      const applied: Array<Wrap> = []
      innermostFirst.forEach((policy, index) => {
        const { forCall } = hooks[index]
        const own = forCall === undefined ? policy : forCall(call)
        if (own !== undefined) applied.push(own)
      })
      const canTimeOut = (options.timeout ?? options.deadline ?? call.timeout ?? call.deadline) !== undefined
      const ifOverdue: Pipeline["ifOverdue"] = hasPermits
        ? undefined
        : (enclosing) => canTimeOut ? overdue(reporter, enclosing) : Effect.interrupt
      return asPolicy(wrapWith(new Pipeline(calls, call, applied, ifClosed, ifOverdue)))
    }

    return { ...policies, protect: policyFor({}), with: policyFor, drain }
  }
)
