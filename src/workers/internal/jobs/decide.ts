import type { Note } from "./notes.ts"
import type { Setback } from "./run.ts"

/** A job that is put back waits this long, and twice as long each further time. */
const FIRST_BACKOFF_MILLIS = 250
const MAX_BACKOFF_MILLIS = 3_600_000

/**
 * How often a job may be put back with no attempt spent. Each of those runs may have repeated work that no policy saw.
 * With the backoff above they last for a day.
 */
export const MAX_PUT_BACKS = 40

/** The longest that a process holds a job that it does not run. Another process may have room for it. */
const MAX_HOLD_MILLIS = 30_000

export interface Rules {
  readonly maxAttempts: number
  readonly idempotent: boolean
  /** Whether every process sees the notes. */
  readonly sharedNotes: boolean
}

/** A job as the store hands it over. */
export interface Delivery {
  /** The store's count, from 1. A delivery that was interrupted does not count. */
  readonly number: number
  readonly note: Note
}

export const attemptsOf = ({ note, number }: Delivery): number => number - note.excused

/**
 * How a job may run, given that earlier deliveries of it may have lost their process. With notes that are not shared, a
 * retry by another process looks the same. `failuresAreCommon` then says that a retry is more likely.
 */
export const wayToRun = (
  rules: Rules,
  delivery: Delivery,
  failuresAreCommon: boolean
): "with others" | "alone" | "never" => {
  const { lastRetried } = delivery.note
  const lost = delivery.number - 1 - lastRetried
  const attemptsLeft = rules.maxAttempts - attemptsOf(delivery)
  if (lost === 0) return "with others"
  if (!rules.idempotent) return "never"
  // A retry runs beside other jobs, which may have killed the process. So it gets one more run, alone.
  if (attemptsLeft < 0) return lost === 1 && lastRetried > 0 ? "alone" : "never"
  return !rules.sharedNotes && failuresAreCommon && attemptsLeft > 0 ? "with others" : "alone"
}

/** How long to hold a job that is not due, or whose refuser still has no room. It grows with the time already waited. */
export const holdTime = ({ notBefore }: Note, now: number): number =>
  Math.min(now < notBefore ? notBefore - now : Math.max(now - notBefore, FIRST_BACKOFF_MILLIS), MAX_HOLD_MILLIS)

/** What becomes of a job after a run that did not succeed. */
export type Next =
  | { readonly _tag: "failed" }
  /** An attempt is spent, and the store keeps the job for its retry schedule, or for `delay` if that is longer. */
  | { readonly _tag: "retried"; readonly note: Note; readonly delay: number }
  /** None is spent. The store keeps the job for `delay`, or without one this process holds it. */
  | { readonly _tag: "putBack"; readonly note: Note; readonly delay?: number }

/** `random` is from 0 to 1. */
export const nextAfter = (rules: Rules, delivery: Delivery, setback: Setback, now: number, random: number): Next => {
  const { note, number } = delivery
  const isLast = attemptsOf(delivery) >= rules.maxAttempts
  if (setback._tag === "turnedAway" && note.putBacks < MAX_PUT_BACKS) {
    const scatter = setback.refuser?.isCrowded === true ? 0.5 + random : 1
    const backoff = Math.min(Math.ceil(FIRST_BACKOFF_MILLIS * 2 ** note.putBacks * scatter), MAX_BACKOFF_MILLIS)
    const delay = Math.max(setback.retryAfter, backoff)
    const held = { ...note, putBacks: note.putBacks + 1, notBefore: now + delay, refuser: setback.refuser }
    // A process holds only so many jobs, and those of one dead key must not take every place.
    const goesToStore = rules.sharedNotes && setback.refuser?.isForOnePart === true
    if (delay <= MAX_HOLD_MILLIS && !goesToStore) return { _tag: "putBack", note: held }
    // The store counts every delivery that it delays. A shared note tells all processes not to count this one.
    const stored = { ...held, lastRetried: number }
    if (rules.sharedNotes) return { _tag: "putBack", note: { ...stored, excused: note.excused + 1 }, delay }
    // With no shared note, a delay in the store costs an attempt. Only a long `retryAfter` justifies that.
    const isWorthAnAttempt = !isLast && setback.refuser === undefined && setback.retryAfter > MAX_HOLD_MILLIS
    return isWorthAnAttempt ? { _tag: "retried", note: stored, delay } : { _tag: "putBack", note: held }
  }
  if (setback._tag === "hopeless" || isLast) return { _tag: "failed" }
  const refuser = setback._tag === "turnedAway" ? setback.refuser : undefined
  return { _tag: "retried", note: { ...note, lastRetried: number, notBefore: now, refuser }, delay: setback.retryAfter }
}
