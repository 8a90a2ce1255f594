import * as Cause from "effect/Cause"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as PersistedQueue from "effect/persistence/PersistedQueue"
import * as Pull from "effect/Pull"
import * as Schedule from "effect/Schedule"
import type * as Schema from "effect/Schema"
import { deadLetter } from "../../../internal/runtime/persistedQueue.ts"
import { type Delivery, MAX_PUT_BACKS } from "./decide.ts"
import { NO_NOTE, type Note, type Notes } from "./notes.ts"
import { type Factory, StoreState } from "./StoreState.ts"
import type { Sweep } from "./sweep.ts"

/** What the store is to do with a job that it has delivered. */
export type Settlement =
  | { readonly _tag: "Remove" }
  | { readonly _tag: "KeepAsFailed"; readonly cause: Cause.Cause<unknown> }
  /** The store counts the delivery. */
  | { readonly _tag: "Delay"; readonly cause: Cause.Cause<unknown>; readonly millis: number }
  /** It goes to the back of the queue, and the delivery is not counted. */
  | { readonly _tag: "Return" }

/** A `PersistedQueue` reads its settlement from the way that the handler of `take` ends. */
const signal = (settlement: Settlement): Effect.Effect<void, unknown> => {
  switch (settlement._tag) {
    case "Remove":
      return Effect.void
    case "Return":
      return Effect.interrupt
    case "Delay":
      return Effect.failCause(settlement.cause)
    case "KeepAsFailed":
      return Effect.failCause(deadLetter(settlement.cause))
  }
}

/** The delay that a schedule gives after the attempt, or its last if it ends before. */
export const delayAfter: (schedule: Schedule.Schedule<unknown, number>, attempts: number) => Effect.Effect<number> =
  Effect.fnUntraced(function*(schedule, attempts) {
    const step = yield* Schedule.toStep(schedule)
    let delay = 0
    for (let attempt = 1, elapsed = 0; attempt <= attempts; attempt++, elapsed += delay) {
      const next = yield* Pull.catchDone(step(elapsed, attempt), () => Effect.undefined)
      if (next === undefined) break
      delay = Duration.toMillis(next[1])
    }
    return delay
  })

export interface Options<Job> {
  readonly name: string
  readonly schema: Schema.Codec<Job, unknown>
  readonly maxAttempts: number
  readonly onStoreFailure: (cause: Cause.Cause<unknown>) => Effect.Effect<void>
}

/** One queue of a `PersistedQueue` store, with a note beside each job and a delay of our choosing for each retry. */
export class JobQueue<Job> {
  readonly notes: Notes
  private readonly factory: Factory
  private readonly options: Options<Job>
  private readonly sweep: Sweep

  constructor(factory: Factory, options: Options<Job>) {
    const state = StoreState.of(factory)
    this.notes = state.notes
    this.sweep = state.sweepOf(options.name)
    this.factory = factory
    this.options = options
  }

  open(name: string, delay: () => number = () => 0): Effect.Effect<PersistedQueue.PersistedQueue<Job>> {
    return this.factory.make({
      name,
      schema: this.options.schema,
      // `nextAfter` decides when a job has failed, since the store cannot tell `onState`. The store's own limit ends only
      // a job that kills its process before it gets that far, such as one too large to decode.
      maxAttempts: this.options.maxAttempts + 2 * (MAX_PUT_BACKS + 1),
      retrySchedule: Schedule.modifyDelay(Schedule.forever, () => Effect.sync(() => Duration.millis(delay())))
    })
  }

  keepSweeping(): Effect.Effect<never> {
    return this.sweep.keepRunning((alias) => this.open(alias), this.options.onStoreFailure)
  }

  /** Waits for a job, and settles it as `handle` says. It fails only if the store does. */
  take(
    onJob: () => void,
    handle: (job: Job, id: string, delivery: Delivery) => Effect.Effect<Settlement>
  ): Effect.Effect<void, unknown> {
    return Effect.gen({ self: this }, function*() {
      const { name } = this.options
      let settlement: Settlement | undefined
      let noted: string | undefined
      const queue = yield* this.open(name, () => settlement?._tag === "Delay" ? settlement.millis : 0)
      const exit = yield* Effect.exit(
        this.sweep.take(queue, (job, { attempts: number, id }) =>
          Effect.gen({ self: this }, function*() {
            onJob()
            const note = yield* Effect.catchCause(
              this.notes.get(name, id),
              (cause) => Effect.andThen(this.options.onStoreFailure(cause), Effect.interrupt)
            )
            if (note !== undefined) noted = id
            // A note about a later delivery than this one belongs to an earlier job that had the same id.
            const isCurrent = note !== undefined && note.lastRetried < number
            settlement = yield* handle(job, id, { number, note: isCurrent ? note : NO_NOTE })
            return yield* signal(settlement)
          }))
      )
      if (settlement === undefined || (settlement._tag === "Remove" && exit._tag === "Failure")) return yield* exit
      const isOver = settlement._tag === "Remove" || settlement._tag === "KeepAsFailed"
      if (isOver && noted !== undefined) yield* this.notes.remove(name, noted)
    })
  }

  /** Retries through a short outage, because a job whose note is lost looks as if it had lost its process. */
  save(id: string, note: Note): Effect.Effect<unknown> {
    return this.notes.set(this.options.name, id, note).pipe(
      Effect.retry({ schedule: Schedule.spaced("500 millis"), times: 20 }),
      Effect.catchCause(this.options.onStoreFailure)
    )
  }
}
