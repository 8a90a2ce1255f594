import * as Effect from "effect/Effect"
import { setNewest } from "../../../internal/extension/calls.ts"
import type { Refuser } from "./refuser.ts"

/** What a store does not record about an unfinished job. It only counts deliveries, whatever became of them. */
export interface Note {
  /** The last delivery that was handed back to be retried. Any between that one and the present one lost its process. */
  readonly lastRetried: number
  /** Deliveries that the store has counted, but that were not attempts. */
  readonly excused: number
  /** Runs that were put back with no attempt spent. */
  readonly putBacks: number
  /** Milliseconds since the epoch. */
  readonly notBefore: number
  readonly refuser?: Refuser | undefined
}

export const NO_NOTE: Note = { lastRetried: 0, excused: 0, putBacks: 0, notBefore: 0 }

export interface Notes {
  /** Whether every process that works on the queue sees them. If not, a job with no note may have one elsewhere. */
  readonly shared: boolean
  readonly get: (queue: string, id: string) => Effect.Effect<Note | undefined, unknown>
  readonly set: (queue: string, id: string, note: Note) => Effect.Effect<unknown, unknown>
  readonly remove: (queue: string, id: string) => Effect.Effect<unknown, unknown>
}

export const noteKey = (queue: string, id: string): string => JSON.stringify([queue, id])

/** Past this many, the note that was written longest ago goes. */
const MAX_IN_MEMORY = 100_000

export const notesInMemory = (shared: boolean): Notes => {
  const notes = new Map<string, Note>()
  return {
    shared,
    get: (queue, id) => Effect.sync(() => notes.get(noteKey(queue, id))),
    set: (queue, id, note) => Effect.sync(() => setNewest(notes, noteKey(queue, id), note, MAX_IN_MEMORY)),
    remove: (queue, id) => Effect.sync(() => notes.delete(noteKey(queue, id)))
  }
}
