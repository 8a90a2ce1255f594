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
  /**
   * Decides how many jobs run at once: a bulkhead, or `bulkhead.with({ partition })`.
   *
   * A job is claimed only once it has a permit, so a backlog stays in the store for other processes. Jobs take only
   * permits that are free: they never stand in the bulkhead's queue, and their tries do not count as rejections. An
   * idle queue gives its permit back after 100 ms, which the bulkhead counts as one `interrupted` call. A closed
   * bulkhead stops the queue for good.
   *
   * Callers in the bulkhead's queue go first, and a backlog of jobs takes every free permit. To bound both, give the
   * jobs a partition with `reserved` and `max`.
   */
  readonly bulkhead: Policy<Lost>
  /** It may run more than once for one job. Its Scope closes when the attempt ends. */
  readonly run: (job: S["Type"], attempt: Attempt) => Effect.Effect<A, E, R>
  /**
   * Told of every change after `offer`, in the process that runs the job and before the store is.
   *
   * Its defects are logged. It hears nothing of a job that no longer fits the Schema, which is kept as failed.
   */
  readonly onState?:
    | ((
      state: State<NoInfer<A>, NoInfer<E | Lost>>,
      job: S["Type"],
      attempt: Attempt
    ) => Effect.Effect<void, never, R2>)
    | undefined
  /**
   * Says what an error means, or `undefined` for the built-in verdict. A job fails at once with an `"answer"`.
   *
   * After this come the options of a dependency that the error came through, and then the built-in verdicts. An error
   * about credentials or the account, such as a wrong password or HTTP 401, 402 or 403, is retried all the same, so
   * that jobs outlast a change of credentials. So is a 409 to a request with an `Idempotency-Key`.
   */
  readonly classify?: ((error: unknown) => Verdict | undefined) | undefined
  /**
   * If false, a job runs again only when its error shows that it had no effect. Default: true.
   *
   * A drain that finds it waiting for admission counts as a refusal. Any other error or drain, or a lost process, makes
   * it `Failed`. A run has had an effect once a `Work` promise or a protected call inside it has succeeded, or has failed
   * or been interrupted in a way that may have taken effect.
   */
  readonly idempotent?: boolean | undefined
  /** Default: 10. */
  readonly maxAttempts?: number | undefined
  /** The delay before each retry, unless the error's `retryAfter` is longer. Default: exponential from 1 second, capped at 5 minutes. */
  readonly retrySchedule?: Schedule.Schedule<unknown, number> | undefined
  /**
   * How long closing waits for running jobs. Default: 5 seconds, or zero under TestClock.
   *
   * Jobs that are then interrupted get 2 seconds more to be put back.
   */
  readonly drain?: Duration.Input | undefined
}

/** A queue of jobs that this process works on. */
export interface Jobs<Job, R = never> {
  /**
   * Stores a job and returns its id. An `id` that the store remembers, even a finished job's, is ignored.
   *
   * To run a finished id again, give `deduplicate: "untilExecuted"`. An offer to a full queue fails with
   * `PersistedQueueError`. A process that only offers jobs calls `PersistedQueue.make` with the same name and Schema.
   */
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
 * A job is put back, with no attempt spent, when a drain interrupts it, or when it is refused or throttled with a
 * `retryAfter` before it has had an effect. A refusal counts as a failure after an effect, by the job's own bulkhead,
 * or with the reason `Deadlock`, `DeadlinePassed` or `TooHeavy`.
 *
 * A refused job waits with no permit for about 250 ms, twice as long each further time up to an hour, or for its
 * `retryAfter` if that is longer. It is not run while the status shows that what refused it is still full, paused or
 * open. After 40 runs that were put back, which take about a day, each further one spends an attempt. A process holds
 * up to 1,000 waiting jobs, for 30 seconds at a time.
 *
 * A job that has lost a process may have killed it, so it next runs alone: its queue starts nothing else in this
 * process while the running jobs end and it runs, for up to 5 minutes each. Two such jobs never run together, even from
 * different queues of the store. A job whose last attempt was an ordinary retry, and lost its process, gets one more
 * run, alone.
 *
 * Effect's own stores work too, but they do not bound the backlog, and need `PersistedQueue.layerCleanup`. They cannot
 * record why a job came back, so each process counts put-backs for itself, and can take another's retry for a lost job.
 * With them, a `retryAfter` over 30 seconds spends an attempt, or on the last attempt binds only this process. In an
 * outage, Effect's Redis store logs every poll, and tries to deliver a result for as long as a lock lasts, even after
 * closing.
 *
 * Failed attempts are logged, and so are a job's 2nd, 4th and 8th put-back, and so on. A queue reads as degraded while
 * its store cannot be checked for dead processes' jobs, and for 10 seconds after.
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
 * Failed jobs are in the list `effectq:NAME:failed`, as JSON with `id`, `element` and `lastFailure`. The last shows
 * only the host of any URL, as the log does. A queue's name cannot end in `:failed`, `:pending`, `:delayed`,
 * `:attempts`, `:ids` or `:owners`. On a Cluster the keys start with `{effectq}:`, which puts them on one shard. To
 * spread queues, give them layers with different prefixes.
 *
 * Without `appendonly yes`, a crash of Redis loses the jobs offered since its last snapshot, and brings back finished
 * ones. With it, Redis can still lose the last second, unless `appendfsync` is `always`. A failover loses what had not
 * reached the replica.
 *
 * While Redis is down, offers fail and running jobs go on. A process keeps each result until Redis is back, and then
 * renews the locks of the jobs that it still runs. It gets 2 seconds for that, or a third of `lockExpiration` if that
 * is less, before another may take them. A job that comes back to its owner is neither run nor reported twice: a
 * process remembers up to 10,000 results, for an hour.
 *
 * A job still counts as having lost its process when:
 *
 * - its process closes before Redis is back;
 * - its process is blocked or cut off for longer than `lockExpiration`, and another takes the job. The two can then run
 *   it at once, so do not let `onState` overwrite a recorded `Succeeded`;
 * - Redis gave it out, but the reply never arrived.
 *
 * @example
 * Jobs.layerRedis().pipe(Layer.provide(RedisConnection.layer({ url: "redis://localhost:6379" })))
 */
export const layerRedis = (
  options: RedisOptions = {}
): Layer.Layer<PersistedQueue.PersistedQueueFactory, never, Redis.Redis> =>
  Layer.effect(PersistedQueue.PersistedQueueFactory, makeRedis(options))
