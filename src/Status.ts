/**
 * What every live compartment is doing. Status and events belong to the current `Metric.MetricRegistry`, so a test that
 * provides a fresh one sees only its own.
 *
 * @module
 */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import { BulkheadStats } from "./internal/admission/telemetry.ts"
import type * as internal from "./internal/compartment/Event.ts"
import { duplicateWarning, type Registry, registryOf } from "./internal/compartment/Registry.ts"
import { CallStats } from "./internal/dependency/Calls.ts"
import { BreakerStats } from "./internal/policies/breaker/telemetry.ts"
import { GuardStats } from "./internal/policies/guard/make.ts"
import { RateLimitStats } from "./internal/policies/rateLimit/make.ts"
import type { Rejection } from "./Rejection.ts"

const fields = {
  name: Schema.String,
  description: Schema.optionalKey(Schema.String),
  /** Whether the limit counts this process's calls or the whole fleet's. */
  scope: Schema.Literals(["process", "fleet"]),
  health: Schema.Literals(["healthy", "degraded"]),
  /** Why it is degraded, in words. */
  problems: Schema.Array(Schema.String),
  /** Of a dependency that has no bulkhead. */
  calls: Schema.optionalKey(CallStats),
  bulkhead: Schema.optionalKey(BulkheadStats),
  breaker: Schema.optionalKey(BreakerStats),
  rateLimit: Schema.optionalKey(RateLimitStats),
  hedge: Schema.optionalKey(Schema.Struct({ sent: Schema.Int, won: Schema.Int })),
  /** Your own guards, by kind. */
  guards: Schema.optionalKey(Schema.Record(Schema.String, GuardStats))
}

/** The policies of one name and scope. */
export const Compartment: Schema.Struct<typeof fields> = Schema.Struct(fields)

/** The policies of one name and scope. */
export type Compartment = typeof Compartment.Type

/** The Schema of a snapshot. */
export const Status: Schema.Struct<{
  readonly health: typeof Compartment.fields.health
  readonly compartments: Schema.$Array<typeof Compartment>
}> = Schema.Struct({ health: Compartment.fields.health, compartments: Schema.Array(Compartment) })

/** `health` is `"degraded"` if any compartment is. That is a reason to look, never to restart the process. */
export type Status = typeof Status.Type

/** Something that a policy did. Calls that simply succeed make no event. */
export type Event = internal.Event<Rejection>

/** Says which call an error or event is about. */
export type { CallId } from "./internal/compartment/Event.ts"

const compartmentsOf = (registry: Registry): Array<Compartment> => {
  const compartments = new Map<string, Compartment>()
  for (const group of registry.groups.values()) {
    const { kind, name, sources } = group
    if (kind.status === undefined) continue
    const duplicated = kind.unique === true && sources.length > 1
    sources.forEach((source, index) => {
      const { problems = [], scope = "process", ...part } = kind.status!(source) as Partial<Compartment>
      // Bulkheads that share a name get a line each. Other policies join the first line of their name.
      const key = `${scope} ${duplicated ? index : 0} ${name}`
      const before = compartments.get(key)
      const all = [...before?.problems ?? [], ...problems, ...duplicated ? [duplicateWarning(group)] : []]
      compartments.set(key, {
        name,
        scope,
        ...before,
        health: all.length > 0 ? "degraded" : "healthy",
        problems: all,
        ...part,
        ...part.guards && { guards: { ...before?.guards, ...part.guards } }
      })
    })
  }
  return [...compartments.values()].sort((a, b) => a.name < b.name ? -1 : a.name > b.name ? 1 : 0)
}

/** Every live compartment, by name. */
export const snapshot: Effect.Effect<Status> = Effect.withFiberSucceed((fiber) => {
  const compartments = compartmentsOf(registryOf(fiber.context))
  return { health: compartments.some(({ health }) => health === "degraded") ? "degraded" : "healthy", compartments }
})

/** The events of every policy from now on. A subscriber more than 1,024 behind loses the oldest. */
export const events: Stream.Stream<Event> = Stream.unwrap(
  Effect.withFiberSucceed((fiber) => registryOf(fiber.context).events.stream as Stream.Stream<Event>)
)
