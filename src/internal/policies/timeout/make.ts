import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { type Kind, register } from "../../compartment/Registry.ts"
import type { Reporter } from "../../compartment/Reporter.ts"
import { counter } from "../../compartment/series.ts"
import { type Definition, withHooks } from "../../kernel/Definition.ts"
import { asPolicy, type Wrap, wrapWith } from "../../kernel/policy.ts"
import { TimeLimit, TimeoutClock } from "../../kernel/TimeLimit.ts"
import * as F from "../../options/fields.ts"

const longForm = Schema.Struct({
  duration: F.positiveDuration,
  /**
   * Lets the caller leave on time while the interrupted work ends in the background, still holding its permits. Only
   * for work that borrows nothing from its caller, such as a transaction. Default: `false`.
   */
  abandon: Schema.optional(F.flag)
})

export const settings = Schema.Union([F.positiveDuration, longForm])

export const options = F.extend({
  /** Labels its errors, metrics and events. */
  name: Schema.optional(F.name),
  /** For a Stream: whether the time is for each element or for the whole. Default: `"element"`. */
  per: Schema.optional(F.oneOf("element", "stream"))
}, longForm)

const kind: Kind<TimeoutClock> = {
  id: "timeout",
  series: () => [
    counter("timeout.expirations", "Calls cut off by a timeout or deadline", ({ stats }) => stats.timedOut)
  ]
}

export const makeTimeout = <P>(
  { abandon = false, duration, per }: typeof options.Type,
  reporter: Reporter,
  /** The option of a single call that replaces its duration. */
  key: "timeout" | "deadline" = "timeout"
): Effect.Effect<P, never, Scope.Scope> => {
  const clock = new TimeoutClock(reporter)
  const lasting = (millis: number): Wrap => wrapWith(new TimeLimit(clock, millis, abandon, per !== "stream"))
  const policy = asPolicy<P & Wrap>(lasting(duration), { stats: Effect.sync(() => clock.stats) } as never)
  withHooks(policy, {
    forCall: ({ [key]: millis = duration }) =>
      millis === Infinity ? undefined : millis === duration ? policy : lasting(millis)
  })
  return Effect.as(register(kind, reporter.name, clock), policy)
}

const definition = (key: "timeout" | "deadline"): Definition<typeof settings.Type | undefined> => ({
  key,
  schema: settings,
  always: true,
  make: (options = Infinity, { reporter }) =>
    makeTimeout(
      {
        ...typeof options === "number" ? { duration: options } : options,
        per: key === "timeout" ? "element" : "stream"
      },
      reporter,
      key
    )
})

export const timeoutDefinition: Definition<never> = definition("timeout")

export const deadlineDefinition: Definition<never> = definition("deadline")
