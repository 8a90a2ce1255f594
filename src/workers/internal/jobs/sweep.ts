import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Deferred from "effect/Deferred"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import type * as PersistedQueue from "effect/persistence/PersistedQueue"
import * as Predicate from "effect/Predicate"
import * as Supervisor from "effect/Supervisor"
import { aliasOf } from "../../../internal/runtime/persistedQueue.ts"

const RETRY_MILLIS = 500

/** The store closes a queue, and its sweep, when nobody has taken from it for 30 seconds. */
const KEEP_OPEN_MILLIS = 10_000

/** The store never forgets a name, so aliases are used again. By then it has closed the one whose turn it is. */
const MAX_ALIASES = 128

/** Gives objects that print as the name, and that are equal neither to it nor to one another. */
const aliasesOf = (name: string): () => string => {
  const made: Array<string> = []
  let index = 0
  return () => {
    index = (index + 1) % MAX_ALIASES
    return made[index] ??= aliasOf(name, index)
  }
}

type Queue<Job> = PersistedQueue.PersistedQueue<Job>

export interface Sweep {
  /** `queue.take`, which also watches the fibers that the store starts, to see its sweep end. */
  readonly take: <Job, A, E>(
    queue: Queue<Job>,
    handle: (job: Job, delivery: { readonly id: string; readonly attempts: number }) => Effect.Effect<A, E>
  ) => Effect.Effect<A, E | PersistedQueue.PersistedQueueError>
  /** Starts another sweep each time that one ends. */
  readonly keepRunning: <Job>(
    open: (name: string) => Effect.Effect<Queue<Job>>,
    onFailure: (cause: Cause.Cause<unknown>) => Effect.Effect<void>
  ) => Effect.Effect<never>
}

/**
 * Keeps a dead process's jobs coming back. For that, Effect's Redis store starts a sweep when a queue is first taken
 * from. The sweep ends, unnoticed and for good, at its first failed command, and nothing public restarts it.
 *
 * The store tells queues apart by equality of their names, but turns a name into keys by printing it. So an object that
 * prints as the name opens the same queue a second time, with a sweep of its own. Only a store that has raised a
 * `RedisError` is ever given such an alias.
 */
export const makeSweep = (name: string): Sweep => {
  const nextAlias = aliasesOf(name)
  const nextEmptyQueue = aliasesOf(`${name}:${crypto.randomUUID()}`)
  const ended = Latch.makeUnsafe()
  let failure: Cause.Cause<unknown> | undefined

  const supervisor: Supervisor.Supervisor = {
    onStart() {},
    onBlock() {},
    onUnblock() {},
    onEnd(_fiber, exit) {
      if (exit._tag === "Success" || !Predicate.isTagged(Cause.squash(exit.cause), "RedisError")) return
      failure = exit.cause
      // A Supervisor must not resume a fiber itself.
      queueMicrotask(() => ended.openUnsafe())
    }
  }

  const take: Sweep["take"] = (queue, handle) =>
    Effect.flatMap(Supervisor.Supervisor, (outer) =>
      Effect.provideService(
        queue.take((job, delivery) => Effect.provideService(handle(job, delivery), Supervisor.Supervisor, outer)),
        Supervisor.Supervisor,
        outer === undefined ? supervisor : Supervisor.combine(outer, supervisor)
      ))

  /** Opens the queue and takes no job: the store opens it before a take can be interrupted, and claims only later. */
  const touch = <Job>(queue: Queue<Job>): Effect.Effect<void> =>
    Effect.flatMap(Effect.forkChild(take(queue, () => Effect.interrupt), { startImmediately: true }), Fiber.interrupt)

  /**
   * Sweeps an empty queue, to see whether Redis is back. If it is, that sweep goes to sleep for the interval at which
   * locks are renewed, which this returns.
   */
  const probe = Effect.fnUntraced(function*<Job>(empty: Queue<Job>) {
    const interval = Deferred.makeUnsafe<Duration.Duration>()
    const clock: Clock.Clock = Object.assign(Object.create(yield* Clock.Clock), {
      sleep: (duration: Duration.Duration) => Effect.andThen(Deferred.succeed(interval, duration), Effect.never)
    })
    yield* Effect.provideService(touch(empty), Clock.Clock, clock)
    const failed = Effect.as(Effect.timeoutOption(ended.await, KEEP_OPEN_MILLIS), undefined)
    return yield* Effect.race(Deferred.await(interval), failed)
  })

  const keepRunning: Sweep["keepRunning"] = (open, onFailure) =>
    Effect.forever(Effect.gen(function*() {
      if (failure === undefined) yield* ended.await
      if (ended.isOpen()) yield* onFailure(failure!)
      yield* Effect.sleep(RETRY_MILLIS)
      ended.closeUnsafe()
      const interval = yield* probe(yield* open(nextEmptyQueue()))
      if (interval === undefined) return
      // Locks run out during a long outage. A sweep that came before their owners had renewed them would have every
      // running job run twice.
      yield* Effect.sleep(Duration.times(interval, 2))
      const queue = yield* open(nextAlias())
      while (!ended.isOpen()) {
        yield* touch(queue)
        yield* Effect.timeoutOption(ended.await, KEEP_OPEN_MILLIS)
      }
    }))

  return { take, keepRunning }
}
