import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Stream from "effect/Stream"
import type { Permit } from "../../internal/admission/Permit.ts"
import { type Frame, frameOf } from "../../internal/kernel/Frame.ts"
import type { LeaseLostError } from "./LeaseLostError.ts"

/** What the fleet keeps on a permit. */
export class Seat {
  /** How many reports had been made when the call arrived. The next one speaks for it. */
  readonly arrivedAfter: number
  /** A call admitted under `localLimit` has none. */
  token: number | undefined = undefined
  lost = false
  /** A Stream's frame has no caller to give an error to, so the Stream listens here. */
  notice: Deferred.Deferred<never, LeaseLostError> | undefined = undefined

  constructor(arrivedAfter: number) {
    this.arrivedAfter = arrivedAfter
  }
}

export const seatOf = (permit: Permit): Seat => permit.seat as Seat

/** The seat of the innermost fleet permit around `frame`, held or not: work that outlives it needs its token most. */
export const seatAround = (frame: Frame | undefined): Seat | undefined => {
  while (frame !== undefined && !(frame.permit?.seat instanceof Seat)) frame = frame.parent
  return frame && seatOf(frame.permit!)
}

/** Stops the work under a permit, once. Returns whether there was any to stop. */
export const evict = (permit: Permit, error: LeaseLostError): boolean => {
  const seat = seatOf(permit)
  if (seat.lost || permit.state !== "running" || permit.frame?.running !== true) return false
  seat.lost = true
  if (seat.notice === undefined) permit.frame.interrupt(Exit.fail(error))
  else Deferred.doneUnsafe(seat.notice, Exit.fail(error))
  return true
}

/** Runs inside a fleet permit, and fails as soon as its lease is lost. */
export const untilEvicted = <A, E, R>(stream: Stream.Stream<A, E, R>): Stream.Stream<A, E | LeaseLostError, R> =>
  Stream.transformPull(stream, (pull) =>
    Effect.withFiberSucceed((fiber) => {
      const notice = seatAround(frameOf(fiber))!.notice = Deferred.makeUnsafe<never, LeaseLostError>()
      return Effect.raceFirst(Deferred.await(notice), pull)
    }))
