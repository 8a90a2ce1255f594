import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as PersistedQueue from "effect/persistence/PersistedQueue"
import type { Kind } from "../../../internal/compartment/Registry.ts"
import { counter, gauge } from "../../../internal/compartment/series.ts"
import type { Attempt, State, Stats } from "../../Jobs.ts"
import type { Seat } from "./seat.ts"
import type { Take } from "./Taker.ts"
import { Verdict } from "./verdict.ts"

export type Tally = { -readonly [K in keyof Stats]: number }

export const tallyKind: Kind<Tally> = {
  id: "jobs",
  series: () => [
    gauge("jobs.running", "Jobs that this process is running", (tally) => tally.running),
    ...(["succeeded", "retried", "failed", "putBack"] as const).map((outcome) =>
      counter("jobs.attempts", "Jobs that ran here, by outcome", (tally: Tally) => tally[outcome], { outcome })
    )
  ]
}

export interface Handler<Job> {
  readonly name: string
  readonly maxAttempts: number
  readonly run: (job: Job, attempt: Attempt) => Effect.Effect<unknown, unknown>
  readonly onState: (state: State<unknown, unknown>, job: Job, attempt: Attempt) => Effect.Effect<void>
}

/** A job that is turned away waits this long, and twice as long each further time in a row. */
const FIRST_REST_MILLIS = 250
const MAX_REST_MILLIS = 30_000

/** How many jobs' refusals are remembered. In a longer backlog, a job's turn comes round slowly anyway. */
const MAX_REMEMBERED = 10_000

/**
 * Tells a store to keep a job as failed although it has a delivery left. `PersistedQueue` has `isDeadLetterCause`, but
 * no constructor. The job's own failure comes first, or `take` would go on to claim another job.
 */
const forGood = (cause: Cause.Cause<unknown>): Cause.Cause<unknown> =>
  Cause.combine(Cause.fail(cause), Cause.fail({ _tag: "~effect/persistence/PersistedQueue/DeadLetter", cause }))

/**
 * The store acknowledges a success, retries a failure, and puts an interrupted job back with no attempt spent. It must
 * allow one delivery more than `maxAttempts`, which only reports that the last attempt lost its process.
 */
export const makeTake = <Job>(queue: PersistedQueue.PersistedQueue<Job>, handler: Handler<Job>, tally: Tally): Take => {
  const { maxAttempts, name } = handler
  const refusals = new Map<string, number>()

  const attempt = Effect.fnUntraced(function*(job: Job, delivery: Attempt, seat: Seat, rest: Parameters<Take>[1]) {
    const { id } = delivery
    const info = { id, attempts: Math.min(delivery.attempts, maxAttempts) }
    const isLast = info.attempts === maxAttempts
    const subject = `Job ${JSON.stringify(id)} of ${JSON.stringify(name)}`
    const verdict = new Verdict()
    const tell = (state: State<unknown, unknown>) =>
      Effect.catchCause(
        Effect.suspend(() => handler.onState(state, job, info)),
        (cause) => Cause.hasInterruptsOnly(cause) ? Effect.void : Effect.logError(`${subject}: onState died`, cause)
      )
    const conclude = (exit: Exit.Exit<unknown, unknown>): Effect.Effect<void> => {
      tally.running--
      if (exit._tag === "Success") {
        tally.succeeded++
        return tell({ _tag: "Succeeded", value: exit.value })
      }
      const { cause } = exit
      if (Cause.hasInterruptsOnly(cause) || verdict.wasTurnedAway(cause)) {
        tally.putBack++
        return tell({ _tag: "Waiting" })
      }
      tally[isLast ? "failed" : "retried"]++
      const log = isLast ? Effect.logError : Effect.logWarning
      return Effect.andThen(
        log(`${subject} failed on attempt ${info.attempts} of ${maxAttempts}`, cause),
        tell(isLast ? { _tag: "Failed", cause } : { _tag: "Waiting" })
      )
    }
    const work = delivery.attempts > maxAttempts
      ? Effect.die(new Error("The job's process was lost during its last attempt"))
      : Effect.andThen(tell({ _tag: "Running" }), verdict.watch(Effect.suspend(() => handler.run(job, info))))
    const times = (refusals.get(id) ?? 0) + 1
    refusals.delete(id)
    const exit = yield* Effect.exit(
      Effect.acquireUseRelease(Effect.sync(() => tally.running++), () => seat.run(work), (_, exit) => conclude(exit))
    )
    if (exit._tag === "Success" || Cause.hasInterruptsOnly(exit.cause)) return yield* exit
    if (!verdict.wasTurnedAway(exit.cause)) return yield* Effect.failCause(isLast ? forGood(exit.cause) : exit.cause)

    if (refusals.set(id, times).size > MAX_REMEMBERED) refusals.delete(refusals.keys().next().value!)
    if (times > 1 && Number.isInteger(Math.log2(times))) {
      yield* Effect.logWarning(`${subject} was refused ${times} times in a row, with no attempt spent`, exit.cause)
    }
    // A store puts a job back with no delay, so it waits here, claimed but with no permit.
    yield* rest(Math.min(FIRST_REST_MILLIS * 2 ** (times - 1), MAX_REST_MILLIS))
    return yield* Effect.interrupt
  })

  return (seat, rest) =>
    Effect.suspend(() => {
      let own: Cause.Cause<unknown> | undefined
      return queue.take((job, info) =>
        Effect.flatMap(seat, (seat) => attempt(job, info, seat, rest)).pipe(
          Effect.onError((cause) => Effect.sync(() => own = cause))
        )
      ).pipe(
        // A job's own failure has been reported, and is no reason to hold up the next.
        Effect.catchCauseIf(() => own !== undefined && !Cause.hasInterruptsOnly(own), () => Exit.void)
      )
    })
}
