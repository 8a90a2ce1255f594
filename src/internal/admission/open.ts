import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { registerCompartment } from "../compartment/description.ts"
import { type Kind, register } from "../compartment/Registry.ts"
import { type Hooks, withHooks } from "../kernel/Definition.ts"
import { makeDrain } from "../kernel/drain.ts"
import { guardPolicy } from "../kernel/GuardRunner.ts"
import { refusal } from "../kernel/Ticket.ts"
import type { Reason } from "./BulkheadError.ts"
import type { Gate } from "./Gate.ts"

export interface OpenOptions {
  readonly description?: string | undefined
  readonly partitions?: object | undefined
}

/**
 * Ties a gate to the Scope, in which it shows in telemetry and with which it drains. Returns it as a policy, with the
 * members that `members` makes.
 */
export const openGate = <P>(
  gate: Gate,
  kind: Kind<Gate>,
  scope: "process" | "fleet",
  options: OpenOptions,
  members: (drain: Effect.Effect<void>) => object
): Effect.Effect<P, never, Scope.Scope> =>
  Effect.gen(function*() {
    yield* registerCompartment(gate.name, options.description, scope)
    yield* register(kind, gate.name, gate)
    const drain = makeDrain([gate], () => gate.drainMillis)
    yield* Effect.addFinalizer(() => drain)
    const hooks: Hooks = {
      hasPermits: true,
      drainMillis: () => gate.drainMillis,
      shedBacklog: () => gate.room.shed(),
      drainable: gate,
      refuseAsClosed: (caller) => gate.refusals.reject(refusal({ _tag: "Closed" }), caller),
      ...scope === "process" && { partitions: Object.keys(options.partitions ?? {}) }
    }
    return withHooks(guardPolicy<P, Reason>(gate, members(drain)), hooks)
  })
