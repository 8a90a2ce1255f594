import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { fallbacksKind } from "./fallbacks.ts"
import { type Kind, type Part, register } from "./Registry.ts"

const descriptionKind: Kind<Part> = { id: "description", series: () => [], status: (part) => part }

/** What every named compartment has, whatever its policies: a line in the status and a count of fallbacks. */
export const registerCompartment = (
  name: string,
  description?: string,
  scope: "process" | "fleet" = "process"
): Effect.Effect<void, never, Scope.Scope> =>
  Effect.andThen(
    register(fallbacksKind, name, { count: 0 }),
    register(descriptionKind, name, description === undefined ? { scope } : { scope, description })
  )
