import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import * as F from "../../internal/options/fields.ts"
import type { Arrivals } from "../Arrivals.ts"
import type { Arrival, Progress } from "../Scenario.ts"
import * as O from "./options.ts"

type Task<A = unknown> = Effect.Effect<A, unknown>

export interface Workload {
  readonly arrivals: Arrivals
  readonly changes?: ReadonlyArray<{ readonly at: number; readonly arrivals: Arrivals }> | undefined
  readonly run: Task | ((arrival: Arrival) => Task)
}

/** A checked scenario, with durations in milliseconds. */
export interface Plan {
  readonly duration: number
  readonly slice?: number | undefined
  readonly settle?: number | undefined
  readonly seed?: number | string | undefined
  readonly instances?: number | undefined
  readonly layer?: Layer.Layer<never, unknown> | undefined
  readonly shared?: Layer.Layer<never, unknown> | undefined
  readonly workloads: Readonly<Record<string, Workload>>
  readonly gauges?: Readonly<Record<string, Task<number>>> | undefined
  readonly script?: Task | undefined
  readonly logs?: boolean | undefined
  readonly onProgress?: ((progress: Progress) => void) | undefined
}

/** Nanoseconds stay exact in a number for 104 days, which has to hold the run and the settling after it. */
const MONTH = 30 * 86_400_000

const MAX_SLICES = 10_000

const matching = <A>(allowed: string, test: (input: unknown) => boolean): F.Field<A> =>
  F.field(allowed, (input) => test(input) ? input as A : undefined)

const arrivals = matching<Arrivals>(
  "arrivals, such as Arrivals.poisson(100)",
  (input) => Predicate.hasProperty(input, "times") && typeof input.times === "function"
)

const layer = Schema.optional(matching<Layer.Layer<never, unknown>>("a Layer", Layer.isLayer))

const workload = Schema.Struct({
  arrivals,
  changes: Schema.optional(O.changes(Schema.Struct({ at: F.anyDuration, arrivals }))),
  run: matching<Workload["run"]>(
    "an Effect, or a function that returns one",
    (input) => Effect.isEffect(input) || typeof input === "function"
  )
})

export const Plan: F.Field<Plan, unknown> = Schema.Struct({
  duration: F.duration("from a millisecond to 30 days", (millis) => millis >= 1 && millis <= MONTH),
  slice: Schema.optional(F.finiteDuration),
  settle: Schema.optional(F.duration("from zero to 30 days", (millis) => millis >= 0 && millis <= MONTH)),
  seed: Schema.optional(O.seed),
  instances: Schema.optional(F.whole(1, 1000)),
  layer,
  shared: layer,
  workloads: Schema.Record(Schema.String, workload).annotateKey({
    messageMissingKey: "expected at least one workload"
  }),
  gauges: Schema.optional(
    Schema.Record(Schema.String, matching<Task<number>>("an Effect that gives a number", Effect.isEffect))
  ),
  script: Schema.optional(matching<Task>("an Effect", Effect.isEffect)),
  logs: Schema.optional(F.flag),
  onProgress: Schema.optional(F.callback<(progress: Progress) => void>())
}).check(Schema.makeFilter(({ duration, slice = duration, workloads }) => {
  if (Object.keys(workloads).length === 0) return { path: ["workloads"], issue: "expected at least one workload" }
  for (const [name, { changes = [] }] of Object.entries(workloads)) {
    const late = changes.findIndex(({ at }) => at > duration)
    if (late >= 0) {
      return { path: ["workloads", name, "changes", late, "at"], issue: O.tooLate(changes[late].at, duration) }
    }
  }
  if (duration / slice <= MAX_SLICES) return undefined
  return { path: ["slice"], issue: `expected at least ${duration / MAX_SLICES} millis, which makes 10,000 slices` }
}))

const ROUND_SLICES = [1, 5, 10, 60, 600, 3600, 21_600].map((seconds) => seconds * 1000)

/** A second, or the shortest round length that makes at most 600 slices. */
export const sliceOf = ({ duration, slice }: Plan): number =>
  slice ?? ROUND_SLICES.find((length) => duration / length <= 600)!
