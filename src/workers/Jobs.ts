/**
 * Durable jobs: Effect's `PersistedQueue`, worked off under a bulkhead. A job runs at least once, and a lack of room
 * to start never costs it an attempt.
 *
 * @module
 */
import * as Clock from "effect/Clock"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Layer from "effect/Layer"
import * as PersistedQueue from "effect/persistence/PersistedQueue"
import type * as Redis from "effect/persistence/Redis"
import * as Schedule from "effect/Schedule"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { TypeId } from "../internal/extension/calls.ts"
import { Classifier, classifierFields, type Verdict } from "../internal/extension/errors.ts"
import { register } from "../internal/extension/telemetry.ts"
import { check } from "../internal/options/check.ts"
import * as F from "../internal/options/fields.ts"
import type { Policy } from "../Policy.ts"
import * as Work from "../Work.ts"
import { makeConsumer } from "./internal/jobs/consumer.ts"
import { type Handler, makeTake } from "./internal/jobs/delivery.ts"
import { JobQueue } from "./internal/jobs/JobQueue.ts"
import type { Limiter } from "./internal/jobs/permit.ts"
import * as memory from "./internal/jobs/stores/memory.ts"
import { makeRedis } from "./internal/jobs/stores/redis.ts"
import { StoreState } from "./internal/jobs/StoreState.ts"
import { jobsKind, Telemetry } from "./internal/jobs/telemetry.ts"
import type { Attempt, RedisOptions, State, Stats } from "./internal/jobs/types.ts"

export type { Attempt, RedisOptions, State, Stats }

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
  /** Says what an error means, or `undefined` for the built-in verdict. A job fails at once with an `"answer"`. */
  readonly classify?: ((error: unknown) => Verdict | undefined) | undefined
  /** If false, a job runs again only when its error shows that it had no effect. Default: true. */
  readonly idempotent?: boolean | undefined
  /** Default: 10. */
  readonly maxAttempts?: number | undefined
  /** The delay before each retry, unless the error's `retryAfter` is longer. Default: exponential from 1 second, capped at 5 minutes. */
  readonly retrySchedule?: Schedule.Schedule<unknown, number> | undefined
  /** How long closing waits for running jobs. Default: 5 seconds, or zero under TestClock. */
  readonly drain?: Duration.Input | undefined
}

/** A queue of jobs that this process works on. */
export interface Jobs<Job, R = never> {
  /** Stores a job and returns its id. An `id` that the store remembers, even a finished job's, is ignored. */
  readonly offer: PersistedQueue.PersistedQueue<Job, R>["offer"]
  readonly stats: Effect.Effect<Stats>
  /** Stops for good: claims no more jobs, gives running ones `drain` to end, then interrupts them and puts them back. */
  readonly drain: Effect.Effect<void>
}

const jobsOptions = Schema.Struct({
  name: F.name,
  schema: F.field("a Schema", (input) => Schema.isSchema(input) ? input : undefined),
  bulkhead: F.field("a bulkhead", (input) => typeof input === "function" && TypeId in input ? input : undefined),
  run: F.callback(),
  onState: Schema.optional(F.callback()),
  classify: classifierFields.classify,
  idempotent: Schema.optional(F.flag),
  maxAttempts: Schema.optional(F.whole(1, 1_000_000)),
  retrySchedule: Schema.optional(F.field("a Schedule", (input) => Schedule.isSchedule(input) ? input : undefined)),
  drain: Schema.optional(F.anyDuration)
})

const DEFAULT_SCHEDULE = Schedule.min([Schedule.exponential("1 second"), Schedule.spaced("5 minutes")])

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
  const { classify, drain, idempotent = true, maxAttempts = 10, name } = yield* check("jobs", jobsOptions, input)
  const factory = yield* PersistedQueue.PersistedQueueFactory
  const telemetry = new Telemetry(yield* Clock.Clock)
  yield* register(jobsKind, name, telemetry)

  // These casts drop the services. The consumer's fibers inherit them from this one, whose signature asks for them.
  const schema = input.schema as unknown as Schema.Codec<S["Type"], unknown>
  const bulkhead = input.bulkhead as unknown as Limiter
  const queue = new JobQueue(factory, {
    name,
    schema,
    maxAttempts,
    onStoreFailure: (cause) => telemetry.storeFailed(cause)
  })
  const handler = {
    name,
    bulkhead,
    idempotent,
    maxAttempts,
    sharedNotes: queue.notes.shared,
    classifier: new Classifier({ classify }),
    retrySchedule: input.retrySchedule ?? DEFAULT_SCHEDULE,
    run: (job, attempt) => Effect.scoped(input.run(job, attempt)),
    onState: input.onState ?? (() => Effect.void)
  } as Handler<S["Type"]>
  const { offer } = yield* queue.open(name)

  const consumer = makeConsumer(bulkhead, StoreState.of(factory).solo, telemetry, makeTake(queue, handler, telemetry))
  const loops = yield* Effect.forEach([consumer.run, queue.keepSweeping()], (loop) => Effect.forkDetach(loop)).pipe(
    Work.detach,
    Effect.annotateLogs("compartment", name)
  )
  const stop = yield* Effect.cached(
    Effect.uninterruptible(Effect.andThen(Fiber.interruptAll(loops), consumer.drain(drain)))
  )
  yield* Effect.addFinalizer(() => stop)
  return { offer, stats: Effect.sync(() => ({ ...telemetry.stats })), drain: stop }
}, Effect.uninterruptible)

/**
 * A store for development and tests. It holds up to 100,000 unfinished jobs, which are lost with the process. Finished
 * ones are forgotten in an hour.
 */
export const layerMemory: Layer.Layer<PersistedQueue.PersistedQueueFactory> = memory.layerMemory

/**
 * A store in Redis: one server, Sentinel or a Cluster. It starts while Redis is down. Its keys and records are those of
 * `PersistedQueue.layerStoreRedis`, so it opens the jobs that that store holds.
 *
 * @example
 * Jobs.layerRedis().pipe(Layer.provide(RedisConnection.layer({ url: "redis://localhost:6379" })))
 */
export const layerRedis = (
  options: RedisOptions = {}
): Layer.Layer<PersistedQueue.PersistedQueueFactory, never, Redis.Redis> =>
  Layer.effect(PersistedQueue.PersistedQueueFactory, makeRedis(options))
