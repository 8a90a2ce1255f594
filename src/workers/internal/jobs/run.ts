import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import { BulkheadError } from "../../../Bulkhead.ts"
import { asAttempt, Attempt } from "../../../internal/extension/calls.ts"
import { type Classifier, failureOf, mayChange, retryAfterOf } from "../../../internal/extension/errors.ts"
import { unwrapped } from "../../../internal/extension/remote.ts"
import { isRejection } from "../../../Rejection.ts"
import { type JobPermit, type Limiter, tryPermit } from "./permit.ts"
import { type Refuser, refuserOf } from "./refuser.ts"

export interface RunOptions {
  readonly bulkhead: Limiter
  readonly classifier: Classifier
  readonly idempotent: boolean
}

/** A run that did not succeed. */
export interface Setback {
  /**
   * - `hopeless`: the job must not run again.
   * - `failed`: it may, and has spent an attempt.
   * - `refusedByItself`: the same, because the bulkhead that it runs under had no second permit for it.
   * - `turnedAway`: it was refused or told to wait before it had had an effect, or a drain interrupted it.
   */
  readonly _tag: "hopeless" | "failed" | "refusedByItself" | "turnedAway"
  /** Never a bare interruption, which a store would take as no attempt. */
  readonly cause: Cause.Cause<unknown>
  /** The milliseconds that the error asks for. */
  readonly retryAfter: number
  readonly refuser?: Refuser | undefined
}

export type Ending = { readonly _tag: "succeeded"; readonly value: unknown } | Setback

/** Refusals that the job would meet again however long it waited. */
const PERMANENT: ReadonlyArray<string> = ["Deadlock", "DeadlinePassed", "TooHeavy"]

const shareOf = ({ compartment, reason }: BulkheadError): string =>
  JSON.stringify([compartment, reason._tag, "partition" in reason && reason.partition, "key" in reason && reason.key])

/** Whether `bulkhead` raised the error. A policy does not tell its name, so this asks for a permit and compares refusals. */
const isRefusalBy = (bulkhead: Limiter, error: unknown): Effect.Effect<boolean> =>
  error instanceof BulkheadError && error.reason._tag.endsWith("Full")
    ? Effect.matchCauseEffect(tryPermit(bulkhead), {
      onSuccess: (permit) => Effect.as(permit.release, false),
      onFailure: (cause) => {
        const refusal = failureOf(cause)?.error
        return Effect.succeed(refusal instanceof BulkheadError && shareOf(refusal) === shareOf(error))
      }
    })
    : Effect.succeed(false)

/**
 * Gives a function that tells whether the job was waiting for admission when it was asked to stop. Anywhere else it may
 * have been in the middle of work that no policy sees. A wait that it gave up earlier, or began in a finalizer, is no sign.
 */
const watchWaits = (attempt: Attempt, permit: JobPermit): () => boolean => {
  let first: string | undefined
  attempt.onWait = (event) => {
    if (permit.isStopping()) first ??= event
  }
  return () => first === "withdrew"
}

const judge = (
  cause: Cause.Cause<unknown>,
  attempt: Attempt,
  idempotent: boolean,
  wasWaiting: boolean,
  now: number
): Setback => {
  const unknownEffect = idempotent ? "failed" : "hopeless"
  if (Cause.hasInterruptsOnly(cause)) {
    const drained = Cause.die(new Error("A drain interrupted the job"))
    const mayRunAgain = idempotent || (wasWaiting && attempt.stepsHadNoEffect())
    return { _tag: mayRunAgain ? "turnedAway" : "hopeless", cause: drained, retryAfter: 0 }
  }
  const failure = failureOf(cause)
  if (failure === undefined) return { _tag: unknownEffect, cause, retryAfter: 0 }
  const { error } = failure
  const asked = retryAfterOf(error, now)
  const retryAfter = Number.isFinite(asked) ? asked : 0
  try {
    const verdict = attempt.verdictOn(error)
    // An expired password would otherwise fail the whole backlog before anybody could renew it.
    const isForNow = attempt.ownVerdictOn(error) === undefined && mayChange(error)
    if (verdict === "answer" && !isForNow) return { _tag: "hopeless", cause, retryAfter }
    if (!attempt.hadNoEffect(error)) return { _tag: unknownEffect, cause, retryAfter }
    const refusal = unwrapped(error)
    const willPass = isRejection(refusal)
      ? !PERMANENT.includes(refusal.reason._tag)
      : verdict === "throttled" && retryAfter > 0
    return { _tag: willPass ? "turnedAway" : "failed", cause, retryAfter, refuser: refuserOf(refusal) }
  } catch (defect) {
    // The user's `classify` threw.
    return { _tag: unknownEffect, cause: Cause.combine(cause, Cause.die(defect)), retryAfter }
  }
}

/** Runs a job once, and says what the way that it ended means. `before` runs under the permit, but is no part of the job. */
export const runOnce = Effect.fnUntraced(function*(
  options: RunOptions,
  permit: JobPermit,
  number: number,
  before: Effect.Effect<void>,
  job: Effect.Effect<unknown, unknown>
): Effect.fn.Return<Ending> {
  const attempt = new Attempt(options.classifier, number, undefined, options.idempotent)
  const wasWaiting = options.idempotent ? undefined : watchWaits(attempt, permit)
  let drainedInside = false
  let refusedByItself = false
  // An interruption from outside skips this handler, so any interruption that it sees came from inside the job.
  const watched = Effect.catchCause(
    asAttempt(job, attempt),
    Effect.fnUntraced(function*(cause) {
      if (Cause.hasInterruptsOnly(cause) && !attempt.wasDrained) {
        return yield* Effect.die(new Error("The job interrupted itself, or joined a fiber that was interrupted"))
      }
      drainedInside = attempt.wasDrained
      refusedByItself = yield* isRefusalBy(options.bulkhead, unwrapped(failureOf(cause)?.error))
      return yield* Effect.failCause(cause)
    })
  )
  const exit = yield* permit.run(Effect.andThen(before, watched))
  if (exit._tag === "Success") return { _tag: "succeeded", value: exit.value }
  const now = yield* Effect.clockWith((clock) => clock.currentTimeMillis)
  // A step that a bulkhead inside has drained was either waiting, or counts as an effect.
  const setback = judge(exit.cause, attempt, options.idempotent, drainedInside || wasWaiting?.() === true, now)
  return refusedByItself && setback._tag === "turnedAway" ? { ...setback, _tag: "refusedByItself" } : setback
})
