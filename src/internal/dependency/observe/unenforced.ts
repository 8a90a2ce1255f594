import { type Frame, frameOf } from "../../kernel/Frame.ts"
import { Hold } from "../../kernel/Hold.ts"
import type { AnyFiber } from "../../runtime/clock.ts"
import type { AnyExit } from "../../runtime/fibers.ts"
import { Shadow } from "./Shadow.ts"

/** Work that runs as if it had no policies. An adapter must add no limits of its own to it. */
export interface Unenforced {
  /** The work returns now, and its answer is not whole until the result of this is called. */
  prolong(): (exit: AnyExit) => void
}

const enforces = ({ deadline, resource }: Frame): boolean =>
  resource?.reporter?.mode === "enforce" || deadline !== Infinity

/** Called outside some policies, it gives the way to ask inside them whether they only observe or are off. */
export const unenforcedWithin = (caller: AnyFiber): (fiber: AnyFiber) => Unenforced | undefined => {
  const outside = frameOf(caller)?.id ?? 0
  return (fiber) => {
    const innermost = frameOf(fiber)
    if ((innermost?.call?.reporter.mode ?? "enforce") === "enforce") return undefined
    const frames: Array<Frame> = []
    for (let frame = innermost; frame !== undefined && frame.id > outside; frame = frame.parent) frames.push(frame)
    if (frames.some(enforces) || !frames.some(({ resource }) => resource?.reporter !== undefined)) {
      return undefined
    }
    return {
      prolong: () => {
        const hold = new Hold(innermost, "serving")
        const ends = frames.flatMap((frame) => frame instanceof Shadow ? frame.prolong() : [])
        return (exit) => {
          for (const end of ends) end(exit)
          hold.release()
        }
      }
    }
  }
}
