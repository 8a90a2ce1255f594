import type * as PersistedQueue from "effect/persistence/PersistedQueue"
import { Endings } from "./Endings.ts"
import { type Notes, notesInMemory } from "./notes.ts"
import { Solo } from "./Solo.ts"
import { makeSweep, type Sweep } from "./sweep.ts"

export type Factory = PersistedQueue.PersistedQueueFactory["Service"]

const states = new WeakMap<Factory, StoreState>()

/** What all the queues of one store share in this process. */
export class StoreState {
  /** Our own layers replace these with notes that every process sees. */
  notes: Notes = notesInMemory(false)
  readonly solo: Solo = new Solo()
  readonly endings: Endings = new Endings()
  private readonly sweeps = new Map<string, Sweep>()

  static of(factory: Factory): StoreState {
    let state = states.get(factory)
    if (state === undefined) states.set(factory, state = new StoreState())
    return state
  }

  /** A store's sweep belongs to a queue's name, and can outlive the `Jobs` that started it. */
  sweepOf(name: string): Sweep {
    let sweep = this.sweeps.get(name)
    if (sweep === undefined) this.sweeps.set(name, sweep = makeSweep(name))
    return sweep
  }
}
