import { type AnyFiber, EPSILON, nowOn } from "../runtime/clock.ts"
import { firstLive, type Frame } from "./Frame.ts"

/** Milliseconds until the earliest deadline around `frame`. */
export const timeLeft = (frame: Frame | undefined): number => leftFor(frame, undefined)

/**
 * The same, but only for the deadlines of calls that `fiber` itself is running. Any other fiber may be doing work that
 * many callers share, which the first of them must not cut short. If it is a child, the deadline interrupts it anyway.
 */
export const ownTimeLeft = (frame: Frame | undefined, fiber: AnyFiber): number => leftFor(frame, fiber)

export const isOverdue = (frame: Frame | undefined, fiber: AnyFiber): boolean => leftFor(frame, fiber) < EPSILON

const leftFor = (frame: Frame | undefined, fiber: AnyFiber | undefined): number => {
  let left = Infinity
  // Interrupted work has no deadline, or a timeout would refuse the very rollback that it causes.
  for (; frame !== undefined && !frame.isInterrupted; frame = frame.parent) {
    if (fiber !== undefined) {
      if (frame.fiber !== fiber || !frame.isRunning) break
      fiber = frame.caller
    }
    if (frame.deadline !== Infinity && frame.isRunning) left = Math.min(left, frame.deadline - nowOn(frame.clock))
  }
  return left
}

/** Whether a time limit around `frame`, within its dependency, expired while the work was running. */
export const wasCutOff = (frame: Frame | undefined): boolean => {
  for (frame = firstLive(frame); frame !== undefined; frame = frame.holder) if (frame.overran) return true
  return false
}
