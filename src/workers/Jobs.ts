/**
 * Durable jobs: Effect's `PersistedQueue`, worked off under a bulkhead. A job runs at least once, and a lack of room
 * to start never costs it an attempt.
 *
 * @module
 */
import type * as Cause from "effect/Cause"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as PersistedQueue from "effect/persistence/PersistedQueue"
import * as Schedule from "effect/Schedule"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { register } from "../internal/compartment/Registry.ts"
import { TypeId, type Wrap } from "../internal/kernel/policy.ts"
import { check } from "../internal/options/check.ts"
import * as F from "../internal/options/fields.ts"
import type { Policy } from "../Policy.ts"
import * as Work from "../Work.ts"
import { type Handler, makeTake, tallyKind } from "./internal/jobs/attempt.ts"
import { startTaker } from "./internal/jobs/Taker.ts"

/** One run of a job. */
export interface Attempt {
  readonly id: string
  /** From 1, this attempt included. */
  readonly attempts: number
}

/** Where a job stands. It is `Waiting` from `offer` until it runs, and again if it is put back or will be retried. */
export type State<A, E> =
  | { readonly _tag: "Waiting" }
  | { readonly _tag: "Running" }
  | { readonly _tag: "Succeeded"; readonly value: A }
  | { readonly _tag: "Failed"; readonly cause: Cause.Cause<E> }

/** The options of `make`. `Lost` is what the bulkhead itself can fail with. */
export interface Options<S extends Schema.Constraint, A, E, R, R2 = never, Lost = never> {
  /** The queue's name in the store. Processes that use one name share the jobs. */
  readonly name: string
  readonly schema: S
  /** Decides how many jobs run at once: a bulkhead, or `bulkhead.with({ partition })`. */
  readonly bulkhead: Policy<Lost>
  /** It may run more than once for one job. Its Scope closes when the attempt ends. */
  readonly run: (job: S["Type"], attempt: Attempt) => Effect.Effect<A, E, R>
  /** Told of every change after `offer`, in the process that runs the job and before the store is. */
  readonly onState?:
    | ((
      state: State<NoInfer<A>, NoInfer<E | Lost>>,
      job: S["Type"],
      attempt: Attempt
    ) => Effect.Effect<void, never, R2>)
    | undefined
  /** Default: 10. */
  readonly maxAttempts?: number | undefined
  /** The delay before each retry. Default: exponential from 1 second, capped at 5 minutes. */
  readonly retrySchedule?: Schedule.Schedule<unknown, number> | undefined
  /** How long closing waits for running jobs. Default: 5 seconds, or zero under TestClock. */
  readonly drain?: Duration.Input | undefined
}

/** What this process is running now, and how its attempts have ended. */
export interface Stats {
  readonly running: number
  readonly succeeded: number
  /** Failed, with attempts left. */
  readonly retried: number
  /** Failed for the last time. */
  readonly failed: number
  /** Interrupted by a drain, or refused before any protected call had run. No attempt was spent. */
  readonly putBack: number
}

/** A queue of jobs that this process works on. */
export interface Jobs<Job, R = never> {
  /** Stores a job and returns its id. An `id` that the store remembers, even a finished job's, is ignored. */
  readonly offer: PersistedQueue.PersistedQueue<Job, R>["offer"]
  readonly stats: Effect.Effect<Stats>
  /** Stops for good: claims no more jobs, gives running ones `drain` to end, then interrupts them and puts them back. */
  readonly drain: Effect.Effect<void>
}

const { optional } = Schema

const jobsOptions = Schema.Struct({
  name: F.name,
  schema: F.field("a Schema", (input) => Schema.isSchema(input) ? input : undefined),
  bulkhead: F.field("a bulkhead", (input) => typeof input === "function" && TypeId in input ? input : undefined),
  run: F.callback(),
  onState: optional(F.callback()),
  maxAttempts: optional(F.whole(1, 1_000_000)),
  retrySchedule: optional(F.field("a Schedule", (input) => Schedule.isSchedule(input) ? input : undefined)),
  drain: optional(F.anyDuration)
})

type Services<S extends Schema.Constraint> = S["EncodingServices"] | S["DecodingServices"]

/**
 * Works on a queue until the Scope closes.
 *
 * @example
 * const reports = yield* Jobs.make({ name: "reports", schema: Report, bulkhead, run: (job) => pool.run("Render", job) })
 * const id = yield* reports.offer({ month: "2027-01" })
 */
export const make: <S extends Schema.Constraint, A, E, R, R2 = never, Lost = never>(
  options: Options<S, A, E, R, R2, Lost>
) => Effect.Effect<
  Jobs<S["Type"], Services<S>>,
  never,
  PersistedQueue.PersistedQueueFactory | Scope.Scope | R | R2 | Services<S>
> = Effect.fnUntraced(function*<S extends Schema.Constraint, A, E, R, R2, Lost>(input: Options<S, A, E, R, R2, Lost>) {
  const { drain, maxAttempts = 10, name } = yield* check("jobs", jobsOptions, input)
  const queue = yield* PersistedQueue.make({
    name,
    schema: input.schema,
    maxAttempts: maxAttempts + 1,
    retrySchedule: input.retrySchedule
  })
  const tally = { running: 0, succeeded: 0, retried: 0, failed: 0, putBack: 0 }
  yield* register(tallyKind, name, tally)
  // The taker's fibers inherit this fiber's services, which the signature has asked for.
  const handler = {
    name,
    maxAttempts,
    run: (job, attempt) => Effect.scoped(input.run(job, attempt)),
    onState: input.onState ?? (() => Effect.void)
  } as Handler<S["Type"]>
  const take = makeTake(queue as PersistedQueue.PersistedQueue<S["Type"]>, handler, tally)
  return {
    offer: queue.offer,
    stats: Effect.sync(() => ({ ...tally })),
    drain: yield* startTaker(input.bulkhead as Wrap, take, drain).pipe(
      Work.detach,
      Effect.annotateLogs("compartment", name)
    )
  }
})

/** A store for development and tests. Its jobs are lost with the process, and finished ones are forgotten in an hour. */
export const layerMemory: Layer.Layer<PersistedQueue.PersistedQueueFactory> = Layer.merge(
  PersistedQueue.layer,
  PersistedQueue.layerCleanup({ interval: "10 minutes", timeToLive: "1 hour", failedTimeToLive: "1 hour" })
).pipe(Layer.provide(PersistedQueue.layerStoreMemory))
