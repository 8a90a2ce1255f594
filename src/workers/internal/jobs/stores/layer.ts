import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as PersistedQueue from "effect/persistence/PersistedQueue"
import type * as Scope from "effect/Scope"
import type { Notes } from "../notes.ts"
import { type Factory, StoreState } from "../StoreState.ts"

export type Store = PersistedQueue.PersistedQueueStore["Service"]

export interface Retention {
  readonly interval: Duration.Input
  readonly timeToLive: Duration.Input
  readonly failedTimeToLive: Duration.Input
}

export const backlogFull = (name: string, maxBacklog: number): PersistedQueue.PersistedQueueError =>
  new PersistedQueue.PersistedQueueError({
    message: `The queue ${JSON.stringify(name)} is full: its backlog is at its limit of ${maxBacklog} jobs. ` +
      "This job was not stored."
  })

/** The queues of a store, whose finished jobs are cleaned up until the Scope closes. */
export const makeFactory = (store: Store, retention: Retention): Effect.Effect<Factory, never, Scope.Scope> =>
  Effect.provideService(
    Effect.andThen(Layer.build(PersistedQueue.layerCleanup(retention)), PersistedQueue.makeFactory),
    PersistedQueue.PersistedQueueStore,
    store
  )

export const withNotes = (factory: Factory, notes: Notes): Factory => {
  StoreState.of(factory).notes = notes
  return factory
}
