import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Random from "effect/Random"
import type * as Schedule from "effect/Schedule"
import { safeCause } from "../../../internal/runtime/secrets.ts"
import type { Claim } from "./Claim.ts"
import type { Take } from "./consumer.ts"
import { attemptsOf, type Delivery, holdTime, nextAfter, type Rules, wayToRun } from "./decide.ts"
import type { Settlement } from "./Endings.ts"
import { delayAfter, type JobQueue } from "./JobQueue.ts"
import { stillRefuses } from "./refuser.ts"
import { runOnce, type RunOptions, type Setback } from "./run.ts"
import type { Telemetry } from "./telemetry.ts"
import type { Attempt, State } from "./types.ts"

export interface Handler<Job> extends Rules, RunOptions {
  readonly name: string
  readonly retrySchedule: Schedule.Schedule<unknown, number>
  readonly run: (job: Job, attempt: Attempt) => Effect.Effect<unknown, unknown>
  readonly onState: (state: State<unknown, unknown>, job: Job, attempt: Attempt) => Effect.Effect<void>
}

/** For this long after it has retried a job, a process assumes that a job with no note is another process's retry. */
const COMMON_FAILURES_MILLIS = 600_000

/** It assumes the same after this many runs alone, or a backlog of other processes' retries would run one at a time. */
const HARMLESS_RUNS_ALONE = 32

const RETURN: Settlement = { _tag: "Return" }

const lostProcess = (idempotent: boolean): Setback => ({
  _tag: "hopeless",
  retryAfter: 0,
  cause: Cause.die(
    new Error(
      idempotent
        ? "The job's process was lost during its last attempt"
        : "The job's process was lost, so it may have taken effect, and it is not idempotent"
    )
  )
})

/** Sees each delivery through: holds the job or runs it, and then reports to the log, `onState` and the store. */
export const makeTake = <Job>(queue: JobQueue<Job>, handler: Handler<Job>, { stats }: Telemetry): Take => {
  const { maxAttempts, name } = handler
  let failuresCommonUntil = -Infinity
  let runsAlone = 0

  const deliver = Effect.fnUntraced(
    function*(claim: Claim, job: Job, id: string, delivery: Delivery): Effect.fn.Return<Settlement> {
      const attempt = { id, attempts: Math.min(attemptsOf(delivery), maxAttempts) }
      const subject = `Job ${JSON.stringify(id)} of ${JSON.stringify(name)}`
      const tell = (state: State<unknown, unknown>) =>
        Effect.catchCause(
          Effect.suspend(() => handler.onState(state, job, attempt)),
          (cause) =>
            Cause.hasInterruptsOnly(cause) ? Effect.void : Effect.logError(`${subject}: onState died`, safeCause(cause))
        )

      const conclude = Effect.fnUntraced(function*(setback: Setback): Effect.fn.Return<Settlement> {
        const cause = safeCause(setback.cause)
        const now = yield* Clock.currentTimeMillis
        const next = nextAfter(handler, delivery, setback, now, yield* Random.next)
        const failure = `${subject} failed on attempt ${attempt.attempts} of ${maxAttempts}`
        stats[next._tag]++
        const wasRefused = setback._tag === "turnedAway" || setback._tag === "refusedByItself"
        if (wasRefused && setback.refuser?.isForOnePart !== true) claim.slowDown()
        if (next._tag === "failed") {
          yield* Effect.logError(attempt.attempts < maxAttempts ? `${failure}, and is not retried` : failure, cause)
          yield* tell({ _tag: "Failed", cause: setback.cause })
          return { _tag: "KeepAsFailed", cause }
        }
        const times = next.note.putBacks
        if (next._tag === "retried") {
          failuresCommonUntil = now + COMMON_FAILURES_MILLIS
          yield* Effect.logWarning(failure, cause)
        } else if (times > 1 && Number.isInteger(Math.log2(times))) {
          yield* Effect.logWarning(`${subject} was put back ${times} times, with no attempt spent`, cause)
        }
        yield* tell({ _tag: "Waiting" })
        yield* queue.save(id, next.note)
        if (next.delay === undefined) return yield* Effect.as(claim.wait(holdTime(next.note, now)), RETURN)
        const scheduled = next._tag === "retried" ? yield* delayAfter(handler.retrySchedule, attempt.attempts) : 0
        return { _tag: "Delay", cause, millis: Math.max(next.delay, scheduled) }
      })

      const { note } = delivery
      const now = yield* Clock.currentTimeMillis
      const way = wayToRun(handler, delivery, now < failuresCommonUntil)
      if (way === "never") return yield* conclude(lostProcess(handler.idempotent))
      if (now < note.notBefore || (note.refuser !== undefined && (yield* stillRefuses(note.refuser)))) {
        return yield* Effect.as(claim.wait(holdTime(note, now)), RETURN)
      }
      const permit = way === "with others" || (yield* claim.becomeAlone()) ? yield* claim.start() : undefined
      if (permit === undefined) {
        claim.slowDown()
        return RETURN
      }

      if (way === "alone" && ++runsAlone % HARMLESS_RUNS_ALONE === 0) failuresCommonUntil = now + COMMON_FAILURES_MILLIS
      stats.running++
      const work = Effect.suspend(() => handler.run(job, attempt))
      const ending = yield* runOnce(handler, permit, attempt.attempts - 1, tell({ _tag: "Running" }), work)
      stats.running--
      if (ending._tag !== "succeeded") return yield* conclude(ending)
      stats.succeeded++
      yield* tell({ _tag: "Succeeded", value: ending.value })
      return { _tag: "Remove" }
    }
  )

  return (claim) => queue.take(claim, (job, id, delivery) => deliver(claim, job, id, delivery))
}
