import * as Cause from "effect/Cause"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { Recent } from "../../collections/Recent.ts"
import { Classifier, classifierFields, thrownBy } from "../../compartment/Classifier.ts"
import { reportFallback } from "../../compartment/fallbacks.ts"
import { builtInVerdict, looksDenied, type Verdict } from "../../compartment/knownErrors.ts"
import { isRejection } from "../../compartment/rejection.ts"
import { Attempt } from "../../kernel/Attempt.ts"
import { asAttempt } from "../../kernel/execution.ts"
import { frameOf } from "../../kernel/Frame.ts"
import * as F from "../../options/fields.ts"
import { type AnyFiber, clockOf, nowOn } from "../../runtime/clock.ts"
import type { AnyEffect } from "../../runtime/fibers.ts"

export const options = Schema.Struct({
  /** Labels its metric and events. */
  name: Schema.optional(F.name),
  /** Keys to remember. The one answered longest ago goes first. */
  maxEntries: F.whole(1, 10_000_000),
  /** An older answer is never served. */
  maxAge: F.positiveDuration,
  /** Of the errors that are not answers, it picks those to serve an earlier value for. It gets what a promise threw. Default: all. */
  when: Schema.optional(F.callback<(error: unknown) => boolean>()),
  classify: classifierFields.classify
})

type Key = string | number

/** The running calls of one key. */
interface Flight {
  calls: number
  /** A call whose sequence number is lower began before the key's latest value or answer, and must not replace it. */
  newest: number
}

/** Undefined for an error that nobody knows. */
const verdictOn = (attempt: Attempt, error: unknown): Verdict | undefined => {
  if (attempt.wasDenied) return "answer"
  if (isRejection(error) || Cause.isTimeoutError(error)) return "failure"
  return attempt.ownVerdictOn(error) ?? attempt.lastStepVerdict ?? builtInVerdict(error) ??
    (looksDenied(thrownBy(error)) ? "answer" : undefined)
}

/** The newest good value of each key, for as long as the dependency has said nothing newer. */
export class LastGood {
  private readonly options: typeof options.Type
  private readonly classifier: Classifier
  private readonly values: Recent<string, unknown>
  private readonly flights = new Map<string, Flight>()
  private sequence = 0

  constructor(checked: typeof options.Type) {
    this.options = checked
    this.classifier = new Classifier(checked)
    this.values = new Recent(checked.maxEntries, checked.maxAge)
  }

  forget(key: Key): void {
    this.values.delete(String(key))
    const flight = this.flights.get(String(key))
    if (flight !== undefined) flight.newest = ++this.sequence
  }

  run(id: Key, work: AnyEffect): AnyEffect {
    const key = String(id)
    return Effect.acquireUseRelease(
      Effect.sync(() => {
        const flight = this.flights.get(key) ?? { calls: 0, newest: 0 }
        this.flights.set(key, flight)
        flight.calls++
        return flight
      }),
      (flight) => Effect.withFiber((fiber) => this.attempt(key, flight, work, fiber)),
      (flight) => Effect.sync(() => --flight.calls === 0 && this.flights.delete(key))
    )
  }

  private attempt(key: string, flight: Flight, work: AnyEffect, fiber: AnyFiber): AnyEffect {
    const number = ++this.sequence
    const outer = frameOf(fiber)?.attempt
    const attempt = new Attempt(this.classifier, outer?.number ?? 0, outer, outer?.isIdempotent)
    return Effect.matchEffect(asAttempt(work, attempt), {
      onSuccess: (value) => {
        if (number > flight.newest) {
          flight.newest = number
          this.values.set(key, value, nowOn(clockOf(fiber)))
        }
        return Effect.succeed({ _tag: "Fresh", value })
      },
      onFailure: (error) => {
        const now = nowOn(clockOf(fiber))
        const entry = this.mayServe(key, attempt, error) ? this.values.get(key, now) : undefined
        if (entry === undefined) return Effect.fail(error)
        reportFallback(fiber, error, this.options.name)
        frameOf(fiber)?.attempt?.markRecovered()
        return Effect.succeed({ _tag: "Stale", value: entry.value, age: Duration.millis(now - entry.at) })
      }
    })
  }

  /** Whether the error may be answered with the old value. An answer, such as "forbidden", also drops that value. */
  private mayServe(key: string, attempt: Attempt, error: unknown): boolean {
    const verdict = verdictOn(attempt, error)
    const serves = verdict !== "answer" && (this.options.when?.(thrownBy(error)) ?? true)
    // An unknown error that `when` rejects is taken to be an answer.
    if (!serves && (verdict ?? "answer") === "answer") this.forget(key)
    return serves
  }
}
