// How one subpath tells another whose request is running.
import { type ClaimInput, PLAIN, PRIORITIES } from "../kernel/Claim.ts"
import { frameOf } from "../kernel/Frame.ts"
import type { AnyFiber } from "../runtime/clock.ts"

export type Whose = Pick<ClaimInput, "key" | "priority">

/** What the fiber's work passes on to the calls inside it, without the defaults. */
export const whoseCall = (fiber: AnyFiber): Whose => {
  const { key, rank } = frameOf(fiber)?.claim ?? PLAIN
  return { key, priority: rank === PLAIN.rank ? undefined : PRIORITIES[rank] }
}

/** The handlers of Express or Fastify run in no fiber, so their middleware says here whose request is running. */
export const runningRequest: { whose: () => Whose | undefined } = { whose: () => undefined }
