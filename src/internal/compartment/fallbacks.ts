import * as Metric from "effect/Metric"
import type { AnyFiber } from "../runtime/clock.ts"
import type { AnyRejection } from "./Event.ts"
import { unwrapped } from "./knownErrors/carried.ts"
import { type Kind, registryOf } from "./Registry.ts"
import { isRejection } from "./rejection.ts"
import { annotate, UNNAMED } from "./Reporter.ts"
import { counter } from "./series.ts"

const DESCRIPTION = "Errors answered by a fallback"

/** A fallback has no name or Scope of its own, so its count lives with the compartment whose rejection it answered. */
export const fallbacksKind: Kind<{ count: number }> = {
  id: "fallback",
  series: () => [counter("fallback.calls", DESCRIPTION, (source) => source.count)]
}

const ofOtherErrors = Metric.counter("fallback.calls.total", { description: DESCRIPTION, incremental: true })

export const reportFallback = (fiber: AnyFiber, error: unknown, name?: string): void => {
  const registry = registryOf(fiber.context)
  const compartment = name ?? (isRejection(error) ? (unwrapped(error) as AnyRejection).compartment : undefined)
  const group = compartment === undefined ? undefined : registry.find(fallbacksKind, compartment)
  if (group === undefined) ofOtherErrors.updateUnsafe(1, fiber.context)
  else group.sources[0].count++
  annotate(fiber, "fallback.used", true)
  if (registry.events.isHeard) {
    registry.events.publish({ _tag: "FallbackUsed", compartment: compartment ?? UNNAMED, error })
  }
}
