import type * as Effect from "effect/Effect"
import { Reporter, UNNAMED } from "../compartment/Reporter.ts"
import { Call } from "../kernel/Call.ts"
import { overlay, PLAIN } from "../kernel/Claim.ts"
import { detached, withOverrides } from "../kernel/execution.ts"
import { type Frame, frameOf } from "../kernel/Frame.ts"
import { infoOf } from "../kernel/info.ts"
import { staged } from "../kernel/Step.ts"
import { TimeLimit, TimeoutClock } from "../kernel/TimeLimit.ts"
import type { AnyFiber } from "../runtime/clock.ts"
import { type Headers, readDeadline, readWhose } from "./headers.ts"

class CallersLimit extends TimeLimit {}

export const isCallersLimit = (frame: Frame): boolean => frame instanceof Call && frame.limit instanceof CallersLimit

/**
 * Takes the deadline, priority and key of trusted callers. They go around the server's own policy, so its timeouts
 * still apply, its `with` takes precedence, and the wait in its queue counts against the caller's time.
 */
export class Incoming {
  private readonly clock = new TimeoutClock(new Reporter(UNNAMED))

  around<A, E, R>(headers: Headers, work: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> {
    const whose = readWhose(headers)
    const millis = readDeadline(headers)
    const claimed = whose === undefined
      ? work
      : withOverrides(work, (enclosing) => ({ claim: overlay(enclosing?.claim ?? PLAIN, whose) }))
    return millis === Infinity
      ? claimed
      : staged(new CallersLimit(this.clock, millis, false, true), claimed) as Effect.Effect<A, E, R>
  }
}

/** Runs a call that came over a socket outside the policies that admitted the socket, but with its key and priority. */
export const apartFromSocket = <A, E, R>(fiber: AnyFiber, call: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> => {
  const frame = frameOf(fiber)
  if (frame === undefined) return call
  const { key, priority } = infoOf(fiber, frame)
  return detached(withOverrides(call, () => ({ claim: overlay(PLAIN, { key, priority }) })))
}

/**
 * Whether a timeout or deadline of this process encloses the fiber. Where none does, adapters apply a default limit,
 * which a caller must not be able to lift by sending a long deadline.
 */
export const hasTimeLimit = (fiber: AnyFiber): boolean => {
  for (let frame = frameOf(fiber); frame !== undefined && !frame.isInterrupted; frame = frame.parent) {
    if (frame.deadline !== Infinity && frame.isRunning && !isCallersLimit(frame)) return true
  }
  return false
}
