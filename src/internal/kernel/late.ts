import * as Cause from "effect/Cause"
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { CallId } from "../compartment/Event.ts"
import type { Reporter } from "../compartment/Reporter.ts"
import { type AnyExit, startFiber } from "../runtime/fibers.ts"
import { safeCause } from "../runtime/secrets.ts"
import type { CallInfo, Frame } from "./Frame.ts"

/** Says which call a frame belongs to, so that a timeout and the late result of its work can be matched. */
export const identify = (frame: Frame): CallId => {
  const { key, partition } = frame.call?.claim ?? frame.claim
  return {
    id: frame.call?.id ?? frame.id,
    attempt: frame.attempt?.number ?? 0,
    ...key !== undefined && { key },
    ...partition !== undefined && { partition }
  }
}

/** Outside a dependency, a TimeoutError names the frame of its timeout, which may be further out than the work's. */
const timedFrameOf = (frame: Frame): Frame => {
  let nearest: Frame | undefined
  for (let outer: Frame | undefined = frame; outer !== undefined; outer = outer.holder) {
    if (outer.overran) return outer
    if (outer.lateReporter !== undefined) nearest ??= outer
  }
  return nearest ?? frame
}

/** The dependency around the work, or else the nearest bulkhead, or else the nearest timeout. */
const reporterOf = (frame: Frame | undefined): Reporter | undefined => {
  if (frame?.call !== undefined) return frame.call.reporter
  let fallback: Reporter | undefined
  for (; frame !== undefined && frame.resource?.reporter === undefined; frame = frame.holder) {
    fallback ??= frame.lateReporter
  }
  return frame?.resource?.reporter ?? fallback
}

/** Makes known how interrupted work ended, since no caller will see it. */
export const reportLate = (
  frame: Frame | undefined,
  context: Context.Context<never>,
  exit: AnyExit
): void => {
  const reporter = reporterOf(frame)
  if (frame !== undefined) {
    reporter?.emit({
      _tag: "LateResult",
      compartment: reporter.name,
      call: identify(frame.call === undefined ? timedFrameOf(frame) : frame),
      exit
    })
  }
  // Each enclosing dependency's call is told, as the work is also theirs.
  for (let told: CallInfo | undefined; frame !== undefined; frame = frame.outer) {
    if (frame.call !== told) (told = frame.call)?.onLate(exit)
  }
  if (exit._tag === "Success" || !Cause.hasDies(exit.cause)) return
  const inside = reporter?.isNamed === true ? ` in ${JSON.stringify(reporter.name)}` : ""
  startFiber(context, Effect.logError(`Work${inside} died after it was interrupted`, safeCause(exit.cause)))
}
