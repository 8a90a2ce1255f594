import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { type Kind, register } from "../../compartment/Registry.ts"
import type { Reporter } from "../../compartment/Reporter.ts"
import { counter } from "../../compartment/series.ts"
import { type Definition, withHooks } from "../../kernel/Definition.ts"
import { asPolicy, type Wrap, wrapWith } from "../../kernel/policy.ts"
import { LiveLimit, TimeLimit, TimeoutClock } from "../../kernel/TimeLimit.ts"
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

type Key = "timeout" | "deadline"

type Settings = typeof settings.Type | undefined

const inLongForm = (given: Settings = Infinity): typeof longForm.Type =>
  typeof given === "number" ? { duration: given } : given

export const makeTimeout = <P>(
  first: typeof options.Type,
  reporter: Reporter,
  /** The option of a single call that replaces its duration. */
  key: Key = "timeout"
): Effect.Effect<P, never, Scope.Scope> => {
  const clock = new TimeoutClock(reporter)
  const limitOf = ({ abandon = false, duration }: typeof longForm.Type): TimeLimit =>
    new TimeLimit(clock, duration, abandon, first.per !== "stream")
  const live = new LiveLimit(limitOf(first))
  const policy = asPolicy<P & Wrap>(wrapWith(live), { stats: Effect.sync(() => clock.stats) } as never)
  withHooks(policy, {
    forCall: ({ [key]: duration = live.timeLimit.millis }) =>
      duration === Infinity ? undefined : wrapWith(limitOf({ duration, abandon: live.timeLimit.abandon })),
    // A call that is running keeps the time that it started with.
    update: (next: Settings) => void (live.timeLimit = limitOf(inLongForm(next)))
  })
  return Effect.as(register(kind, reporter.name, clock), policy)
}

const definition = (key: Key): Definition<Settings> => ({
  key,
  schema: settings,
  always: true,
  make: (given, { reporter }) =>
    makeTimeout({ ...inLongForm(given), per: key === "timeout" ? "element" : "stream" }, reporter, key)
})

export const timeoutDefinition: Definition<never> = definition("timeout")

export const deadlineDefinition: Definition<never> = definition("deadline")
