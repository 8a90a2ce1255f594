import * as Context from "effect/Context"
import { InShadow } from "../compartment/Reporter.ts"
import type { AnyFiber } from "../runtime/clock.ts"

/**
 * Set by a server around a request. It is called when repeating that request would only repeat what has been given up
 * further down. It goes through the context and not the error, which a handler is free to replace.
 */
export const OnSpent: Context.Reference<(() => void) | undefined> = Context.Reference<(() => void) | undefined>(
  "effect-bulkhead/OnSpent",
  { defaultValue: () => undefined }
)

/** Retries have run out, a circuit is open, or a server further down has said not to retry. */
export const noteSpent = (fiber: AnyFiber): void => {
  if (!fiber.getRef(InShadow)) fiber.getRef(OnSpent)?.()
}
