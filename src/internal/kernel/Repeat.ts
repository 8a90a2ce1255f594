import * as Context from "effect/Context"
import type { AnyFiber } from "../runtime/clock.ts"

/**
 * How a call may be repeated: by retries and hedges, by retries alone, only after an attempt that had no effect, or
 * not at all.
 */
export type Repeat = "concurrently" | "sequentially" | "withoutEffect" | "never"

/**
 * What an adapter knows about the call that it passes to a policy, whatever that policy's options say. A function is
 * asked again before each further attempt, for a call that stops being repeatable while it runs.
 */
export const Repeat: Context.Reference<Repeat | (() => Repeat | undefined) | undefined> = Context.Reference<
  Repeat | (() => Repeat | undefined) | undefined
>("effect-bulkhead/Repeat", { defaultValue: () => undefined })

export const repeatOf = (fiber: AnyFiber): Repeat | undefined => {
  const repeat = fiber.getRef(Repeat)
  return typeof repeat === "function" ? repeat() : repeat
}
