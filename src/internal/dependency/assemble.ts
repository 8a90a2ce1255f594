import * as Effect from "effect/Effect"
import { Classifier } from "../compartment/Classifier.ts"
import { registerCompartment } from "../compartment/description.ts"
import { register } from "../compartment/Registry.ts"
import { makeReporter } from "../compartment/Reporter.ts"
import { makeDrain } from "../kernel/drain.ts"
import type { Wrap } from "../kernel/policy.ts"
import { Assembly } from "./Assembly.ts"
import type { CallInput } from "./callOptions.ts"
import type { Checked } from "./definitions.ts"
import { observerKind } from "./observe/Observer.ts"
import type { Plan } from "./options.ts"
import { dependencyKind } from "./telemetry.ts"

/** A dependency's service. It also has each policy, under that policy's key. */
export interface Service {
  readonly protect: Wrap
  readonly with: (options: CallInput) => Wrap
  readonly drain: Effect.Effect<void>
  /** Takes new options for the same policies, already checked. */
  readonly reconfigure: (options: Checked) => void
}

/** Makes the policies that a plan asks for, and joins them in the order of their definitions. */
export const assemble: (plan: Plan) => Effect.Effect<Service, unknown, unknown> = Effect.fnUntraced(
  function*({ definitions, name, options }) {
    const reporter = yield* makeReporter(name)
    const classifier = new Classifier(options)
    yield* registerCompartment(name)
    const policies: Record<string, Wrap> = {}
    for (const { always, key, make } of definitions.toReversed()) {
      if (options[key] === undefined && always !== true) continue
      policies[key] = yield* make(options[key] as never, { reporter, classifier, options, policies })
    }
    const assembly = new Assembly({ reporter, classifier, policies }, options)
    const { calls, observer } = assembly
    yield* register(dependencyKind, name, assembly)
    yield* register(observerKind, name, observer)

    const hooks = assembly.parts.map(({ hooks }) => hooks)
    const parts = hooks.flatMap(({ drainable }) => drainable ?? []).toReversed()
    for (const part of parts) part.belongTo?.(calls)
    const drain = Effect.sync(() => observer.stop()).pipe(
      Effect.andThen(makeDrain([calls, ...parts], () => assembly.drainMillis)),
      Effect.andThen(Effect.forEach(hooks, ({ afterDrain }) => afterDrain ?? Effect.void, { discard: true }))
    )
    yield* Effect.addFinalizer(() => drain)

    return {
      ...policies,
      protect: assembly.policyFor({}),
      with: (input: CallInput) => assembly.policyFor(input),
      drain,
      reconfigure: (options: Checked) => assembly.reconfigure(options)
    }
  }
)
