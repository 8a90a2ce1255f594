import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as PersistedQueue from "effect/persistence/PersistedQueue"
import { BulkheadError } from "../../../internal/errors/BulkheadError.ts"
import { failureOf } from "../../../internal/errors/outcome.ts"
import { isRejection } from "../../../internal/errors/rejection.ts"
import type { Kind } from "../../../internal/telemetry/Registry.ts"
import { counter, gauge } from "../../../internal/telemetry/series.ts"
import type { Attempt, State, Stats } from "../../Jobs.ts"
import type { Take } from "./Taker.ts"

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

/** Whether the job met a lack of room that will pass. A deadlock or a passed deadline would come back every time. */
const foundNoRoom = (cause: Cause.Cause<unknown>): boolean => {
  const error = failureOf(cause)?.error
  const isOwnFault = error instanceof BulkheadError &&
    ["Deadlock", "DeadlinePassed", "TooHeavy"].includes(error.reason._tag)
  return isRejection(error) && !isOwnFault
}

export interface Handler<Job> {
  readonly name: string
  readonly maxAttempts: number
  readonly run: (job: Job, attempt: Attempt) => Effect.Effect<unknown, unknown>
  readonly onState: (state: State<unknown, unknown>, job: Job, attempt: Attempt) => Effect.Effect<void>
}

/** The store acknowledges a success, retries a failure, and puts an interrupted job back with no attempt spent. */
export const makeTake = <Job>(queue: PersistedQueue.PersistedQueue<Job>, handler: Handler<Job>, tally: Tally): Take => {
  const attempt = (job: Job, info: Attempt, underPermit: <A, E>(work: Effect.Effect<A, E>) => Effect.Effect<A, E>) => {
    const subject = `Job ${JSON.stringify(info.id)} of ${JSON.stringify(handler.name)}`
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
      if (Cause.hasInterruptsOnly(cause)) {
        tally.putBack++
        return tell({ _tag: "Waiting" })
      }
      const isLast = info.attempts >= handler.maxAttempts
      tally[isLast ? "failed" : "retried"]++
      const log = isLast ? Effect.logError : Effect.logWarning
      return Effect.andThen(
        log(`${subject} failed on attempt ${info.attempts} of ${handler.maxAttempts}`, cause),
        tell(isLast ? { _tag: "Failed", cause } : { _tag: "Waiting" })
      )
    }
    const work = Effect.andThen(tell({ _tag: "Running" }), Effect.suspend(() => handler.run(job, info)))
    return Effect.acquireUseRelease(
      Effect.sync(() => tally.running++),
      () => Effect.catchCauseIf(underPermit(work), foundNoRoom, () => Effect.interrupt),
      (_, exit) => conclude(exit)
    )
  }
  return (seat) =>
    Effect.suspend(() => {
      let own: Cause.Cause<unknown> | undefined
      return queue.take((job, info) =>
        Effect.flatMap(seat, ({ run }) => attempt(job, info, run)).pipe(
          Effect.onError((cause) => Effect.sync(() => own = cause))
        )
      ).pipe(
        // A job's own failure has been reported, and is no reason to hold up the next.
        Effect.catchCauseIf(() => own !== undefined && !Cause.hasInterruptsOnly(own), () => Exit.void)
      )
    })
}
