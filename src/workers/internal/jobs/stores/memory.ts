import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as PersistedQueue from "effect/persistence/PersistedQueue"
import { noteKey, notesInMemory } from "../notes.ts"
import { backlogFull, makeFactory, type Store, withNotes } from "./layer.ts"

/** Unfinished jobs, in all queues together. */
const MAX_BACKLOG = 100_000

/** Effect's memory store does not tell its size, or whether it ignored an offer, so this follows each id beside it. */
const bounded = (store: Store, clock: Clock.Clock): Store => {
  const unfinished = new Set<string>()
  const finishedAt = new Map<string, number>()
  return {
    offer: (options) =>
      Effect.suspend(() => {
        const key = noteKey(options.name, options.id)
        if (unfinished.has(key) || (finishedAt.has(key) && options.deduplicate !== "untilExecuted")) return Effect.void
        if (unfinished.size >= MAX_BACKLOG) return Effect.fail(backlogFull(options.name, MAX_BACKLOG))
        unfinished.add(key)
        finishedAt.delete(key)
        return store.offer({ ...options, deduplicate: "untilExecuted" })
      }).pipe(Effect.uninterruptible),
    take: Effect.fnUntraced(function*(options) {
      let job: { readonly id: string; readonly attempts: number } | undefined
      // Added before the store's own finalizer, so that it runs after the store has finished the job.
      yield* Effect.addFinalizer((exit) =>
        Effect.sync(() => {
          if (job === undefined) return
          const comesBack = exit._tag === "Failure" && !PersistedQueue.isDeadLetterCause(exit.cause) &&
            (Cause.hasInterruptsOnly(exit.cause) || job.attempts < options.maxAttempts)
          if (comesBack) return
          unfinished.delete(noteKey(options.name, job.id))
          finishedAt.set(noteKey(options.name, job.id), clock.currentTimeMillisUnsafe())
        })
      )
      return job = yield* store.take(options)
    }),
    cleanup: (options) =>
      Effect.suspend(() => {
        const cutoff = clock.currentTimeMillisUnsafe() - Duration.toMillis(options.timeToLive)
        for (const [key, time] of finishedAt) if (time <= cutoff) finishedAt.delete(key)
        return store.cleanup(options)
      })
  }
}

export const layerMemory: Layer.Layer<PersistedQueue.PersistedQueueFactory> = Layer.effect(
  PersistedQueue.PersistedQueueFactory,
  Effect.gen(function*() {
    const store = Context.get(yield* Layer.build(PersistedQueue.layerStoreMemory), PersistedQueue.PersistedQueueStore)
    const retention = { interval: "10 minutes", timeToLive: "1 hour", failedTimeToLive: "1 hour" } as const
    return withNotes(yield* makeFactory(bounded(store, yield* Clock.Clock), retention), notesInMemory(true))
  })
)
