import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { registerCompartment } from "../compartment/description.ts"
import { type Kind, register } from "../compartment/Registry.ts"
import { makeDrain } from "./drain.ts"
import type { Gate } from "./Gate.ts"

/** Ties a gate to the Scope: it shows in telemetry, and drains when the Scope closes. Returns the drain. */
export const openGate: (
  gate: Gate,
  kind: Kind<Gate>,
  options: { readonly description?: string | undefined; readonly drain?: number | undefined },
  scope?: "process" | "fleet"
) => Effect.Effect<Effect.Effect<void>, never, Scope.Scope> = Effect.fnUntraced(function*(gate, kind, options, scope) {
  yield* registerCompartment(gate.reporter.name, options.description, scope)
  yield* register(kind, gate.reporter.name, gate)
  const drain = makeDrain(gate, options.drain)
  yield* Effect.addFinalizer(() => drain)
  return drain
})
