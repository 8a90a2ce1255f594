import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Deferred from "effect/Deferred"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as PersistedQueue from "effect/persistence/PersistedQueue"
import * as Pull from "effect/Pull"
import * as Schedule from "effect/Schedule"
import type * as Schema from "effect/Schema"
import { deadLetter } from "../../../internal/runtime/persistedQueue.ts"
import type { Claim } from "./Claim.ts"
import { type Delivery, MAX_PUT_BACKS } from "./decide.ts"
import { type Endings, type Handling, OnClaimLost, type Settlement } from "./Endings.ts"
import { NO_NOTE, type Note, noteKey, type Notes } from "./notes.ts"
import { type Factory, StoreState } from "./StoreState.ts"
import type { Sweep } from "./sweep.ts"

const isFinal = ({ _tag }: Settlement): boolean => _tag === "Remove" || _tag === "KeepAsFailed"

interface Past {
  readonly note: Note
  /** Whether the store has a note to remove when the job ends. */
  readonly hasNote: boolean
  /** How the job ended, if it has done so in this process. */
  readonly known?: Settlement
}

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
  private readonly endings: Endings
  private readonly factory: Factory
  private readonly options: Options<Job>
  private readonly sweep: Sweep

  constructor(factory: Factory, options: Options<Job>) {
    const state = StoreState.of(factory)
    this.notes = state.notes
    this.endings = state.endings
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
    claim: Pick<Claim, "onJob" | "standAside">,
    handle: (job: Job, id: string, delivery: Delivery) => Effect.Effect<Settlement>
  ): Effect.Effect<void, unknown> {
    const { endings } = this
    const recall = (id: string, number: number) => this.recall(claim, id, number)
    return Effect.gen({ self: this }, function*() {
      const { name } = this.options
      const clock = yield* Clock.Clock
      let settlement: Settlement | undefined
      let noted: string | undefined
      let current: { readonly key: string; readonly handling: Handling } | undefined
      let claimWasLost = false
      const queue = yield* this.open(name, () => settlement?._tag === "Delay" ? settlement.millis : 0)
      const exit = yield* this.sweep.take(
        queue,
        (job, { attempts: number, id }) =>
          Effect.gen({ self: this }, function*() {
            claim.onJob()
            const { hasNote, known, note } = yield* recall(id, number)
            if (hasNote) noted = id
            const key = noteKey(name, id)
            current = { key, handling: endings.begin(key, number) }
            settlement = known ?? (yield* handle(job, id, { number, note }))
            yield* Deferred.succeed(current.handling.ending, { settlement, at: clock.currentTimeMillisUnsafe() })
            return yield* signal(settlement)
          })
      ).pipe(
        Effect.provideService(OnClaimLost, () => claimWasLost = true),
        Effect.onExit((exit) =>
          Effect.sync(() => {
            if (current === undefined) return
            // Effect's own stores die when they give up on a settlement. A `Delay` may carry the job's own defect.
            const gaveUp = Exit.hasDies(exit) && settlement?._tag !== "Delay"
            endings.end(current.key, current.handling, claimWasLost || gaveUp, clock.currentTimeMillisUnsafe())
          })
        ),
        Effect.exit
      )
      if (settlement === undefined || (settlement._tag === "Remove" && exit._tag === "Failure")) return yield* exit
      if (isFinal(settlement) && !claimWasLost && noted !== undefined) yield* this.notes.remove(name, noted)
    })
  }

  save(id: string, note: Note): Effect.Effect<unknown> {
    return Effect.catchCause(this.notes.set(this.options.name, id, note), this.options.onStoreFailure)
  }

  /** The job's note, and what this process knows of a delivery that the store took for lost. */
  private recall(claim: Pick<Claim, "standAside">, id: string, number: number): Effect.Effect<Past> {
    const { endings } = this
    return Effect.gen({ self: this }, function*() {
      const { name, onStoreFailure } = this.options
      const earlier = endings.before(noteKey(name, id), number, yield* Clock.currentTimeMillis)
      const wasRunning = earlier !== undefined && !Deferred.isDoneUnsafe(earlier.ending)
      if (wasRunning) yield* claim.standAside()
      const ending = earlier && (yield* Deferred.await(earlier.ending))
      const stored = yield* Effect.catchCause(
        this.notes.get(name, id),
        (cause) => Effect.andThen(onStoreFailure(cause), Effect.interrupt)
      )
      // A note about a later delivery than this one belongs to an earlier job that had the same id.
      const note = stored !== undefined && stored.lastRetried < number ? stored : NO_NOTE
      const past = { note, hasNote: stored !== undefined }
      if (earlier === undefined || ending === undefined) return past
      const { at, settlement } = ending
      // A job that has been retried since may be a new one with the same id, and must not be dropped.
      if (isFinal(settlement)) {
        return wasRunning || note.lastRetried < earlier.number ? { ...past, known: settlement } : past
      }
      // A `Return` whose reply was lost may have gone through, and then another process ran the job under the same number.
      if (settlement._tag === "Return" && !wasRunning) return past
      const amended = {
        ...note,
        lastRetried: Math.max(note.lastRetried, earlier.number),
        excused: note.excused + (settlement._tag === "Return" ? 1 : 0),
        notBefore: Math.max(note.notBefore, settlement._tag === "Delay" ? at + settlement.millis : 0)
      }
      yield* this.save(id, amended)
      return { note: amended, hasNote: true }
    })
  }
}
