/**
 * What every live compartment is doing. Status and events belong to the current `Metric.MetricRegistry`, so a test that
 * provides a fresh one sees only its own.
 *
 * Metrics are read on scrape. Their names follow OpenTelemetry's conventions, except that counters end in `.total`,
 * which Effect's Prometheus exporter does not add. Policies of one name share their series, and the `bulkhead.*` ones
 * also have the label `scope`. A gauge goes when the last of those policies closes. Counters and histograms stay, so
 * they never fall when a layer is rebuilt, and an exporter's last export has them in any layer order. The 5,000 series
 * that closed last are kept, which is about 250 bulkheads. An older one starts from zero if its name returns after a
 * scrape without it.
 *
 * Policies annotate the current span with `rejection.compartment`, `rejection.reason`, `bulkhead.wait_ms`,
 * `rate_limit.wait_ms`, `timeout.expired`, `retry.count`, `retry.budget_exhausted`, `hedge.sent`, `hedge.won`,
 * `balancer.member` and `fallback.used`, as these happen.
 *
 * @module
 */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import { BulkheadStats } from "./internal/admission/telemetry.ts"
import { BalancerStats, MemberStats } from "./internal/balancer/telemetry.ts"
import type * as internal from "./internal/compartment/Event.ts"
import { duplicateWarning, type Registry, registryOf } from "./internal/compartment/Registry.ts"
import { OptionStatus } from "./internal/config/live/effective.ts"
import { ObservationStats } from "./internal/dependency/observe/Observation.ts"
import { CallStats, OutcomeStats } from "./internal/dependency/telemetry.ts"
import { HolderStats, oldestOf } from "./internal/kernel/Holders.ts"
import { BreakerStats } from "./internal/policies/breaker/telemetry.ts"
import { GuardStats } from "./internal/policies/guard/make.ts"
import { RateLimitStats } from "./internal/policies/rateLimit/make.ts"
import { ShedStats } from "./internal/policies/shed/make.ts"
import { clockOf } from "./internal/runtime/clock.ts"
import { safeText } from "./internal/runtime/secrets.ts"
import type { Rejection } from "./Rejection.ts"

const fields = {
  name: Schema.String,
  description: Schema.optionalKey(Schema.String),
  /** Whether the limit counts this process's calls or the whole fleet's. */
  scope: Schema.Literals(["process", "fleet"]),
  health: Schema.Literals(["healthy", "degraded"]),
  /** Why it is degraded, in words. */
  problems: Schema.Array(Schema.String),
  /** In ISO 8601. For a problem whose start is not known, the first snapshot that saw it. */
  degradedSince: Schema.optionalKey(Schema.String),
  /** Of the latest call that failed or timed out. Refusals and answers are not failures. */
  lastError: Schema.optionalKey(Schema.Struct({ at: Schema.String, message: Schema.String })),
  /** The five calls that have held a permit, or run, for longest. */
  holders: Schema.optionalKey(Schema.Array(HolderStats)),
  /** The next three are of a dependency. */
  mode: Schema.optionalKey(Schema.Literals(["enforce", "observe", "off"])),
  /** Its calls as their callers saw them, after any retries. */
  outcomes: Schema.optionalKey(OutcomeStats),
  /**
   * What it saw when it last observed.
   *
   * The prediction is within 5% of the enforced result where latency does not depend on load. A limit that relieves the
   * dependency refuses fewer calls than predicted. The recommended limit covers 99.9% of calls plus a quarter, and the
   * recommended timeout is twice their time.
   */
  observation: Schema.optionalKey(ObservationStats),
  /** Each option that is in force, and where its value comes from. */
  options: Schema.optionalKey(Schema.Array(OptionStatus)),
  /** Of a dependency that has no bulkhead. */
  calls: Schema.optionalKey(CallStats),
  bulkhead: Schema.optionalKey(BulkheadStats),
  breaker: Schema.optionalKey(BreakerStats),
  rateLimit: Schema.optionalKey(RateLimitStats),
  shed: Schema.optionalKey(ShedStats),
  hedge: Schema.optionalKey(Schema.Struct({ sent: Schema.Int, won: Schema.Int })),
  balancer: Schema.optionalKey(BalancerStats),
  /** Of a balancer's member. */
  member: Schema.optionalKey(MemberStats),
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

/**
 * Something that a policy did. Calls that simply succeed make no event.
 *
 * Each has a `_tag` and a `compartment`:
 *
 * - `Rejected`: a call is refused.
 * - `TimedOut`: a timeout or deadline passes.
 * - `Abandoned`, `Stuck`: work outlives its caller.
 * - `LateResult`: interrupted work ends. Its `call.id` is that of the `TimedOut` before it.
 * - `Retried`: a retry is scheduled.
 * - `Hedged`: a hedge ends.
 * - `BudgetExhausted`: the budget prevents a retry or hedge.
 * - `FallbackUsed`: a fallback handles an error.
 * - `Resized`: `resize` is called.
 * - `BreakerChanged`: the whole dependency's circuit changes state.
 * - `CircuitChanged`: that of a key or partition first opens, or closes.
 */
export type Event = internal.Event<Rejection>

/** Says which call an error or event is about. */
export type { CallId } from "./internal/compartment/Event.ts"

/** Policies that share a name each bring their own. */
const joinOptions = (before: Compartment["options"] = [], more: NonNullable<Compartment["options"]>) => [
  ...before,
  ...more.filter(({ path }) => !before.some((option) => option.path === path))
]

const compartmentsOf = (registry: Registry, now: number): Array<Compartment> => {
  const since = new Map<string, number>()
  const compartments = new Map<string, Compartment>()
  for (const group of registry.groups.values()) {
    const { kind, name, sources } = group
    if (kind.status === undefined) continue
    const duplicated = kind.unique === true && sources.length > 1
    sources.forEach((source, index) => {
      const { degradedFor = 0, problems = [], scope = "process", ...stats } = kind.status!(source)
      const part = stats as Partial<Compartment>
      // Bulkheads that share a name get a line each. Other policies join the first line of their name.
      const key = `${scope} ${duplicated ? index : 0} ${name}`
      const before = compartments.get(key)
      const all = [...before?.problems ?? [], ...problems.map(safeText), ...duplicated ? [duplicateWarning(group)] : []]
      if (problems.length > 0 || duplicated) {
        since.set(key, registry.degradedSince.get(key) ?? Math.min(since.get(key) ?? now, now - degradedFor))
      }
      compartments.set(key, {
        name,
        scope,
        ...before,
        health: all.length > 0 ? "degraded" : "healthy",
        problems: all,
        ...since.has(key) && { degradedSince: new Date(since.get(key)!).toISOString() },
        ...part,
        ...part.holders && before?.holders && { holders: oldestOf([...before.holders, ...part.holders]) },
        ...part.guards && { guards: { ...before?.guards, ...part.guards } },
        ...part.options && { options: joinOptions(before?.options, part.options) }
      })
    })
  }
  registry.degradedSince = since
  return [...compartments.values()].sort((a, b) => a.name < b.name ? -1 : a.name > b.name ? 1 : 0)
}

/**
 * Every live compartment, by name. It has keys and error text, so take care where you show it.
 *
 * A compartment is degraded while it has:
 *
 * - stuck work, or a call that has waited for `stuckAfter` while no permit came back;
 * - a call that has run for ten times as long as 99% of calls, and for at least `stuckAfter` (five times that among the
 *   first 20 calls). One that has begun to stream its answer does not count;
 * - a queue under standing overload, or a shedder that is shedding;
 * - a paused or closed bulkhead, or a drain under way;
 * - a circuit that is not closed, even that of one key;
 * - a store that is down, a watched file that is bad, or a problem that a guard reports;
 * - a second live bulkhead of its name.
 */
export const snapshot: Effect.Effect<Status> = Effect.withFiberSucceed((fiber) => {
  const compartments = compartmentsOf(registryOf(fiber.context), clockOf(fiber).currentTimeMillisUnsafe())
  return { health: compartments.some(({ health }) => health === "degraded") ? "degraded" : "healthy", compartments }
})

/** The events of every policy from now on. A subscriber more than 1,024 behind loses the oldest. */
export const events: Stream.Stream<Event> = Stream.unwrap(
  Effect.withFiberSucceed((fiber) => registryOf(fiber.context).events.stream as Stream.Stream<Event>)
)
