import * as Duration from "effect/Duration"
import type { AnyFiber } from "../runtime/clock.ts"
import { type Claim, PLAIN, PRIORITIES } from "./Claim.ts"
import { timeLeft } from "./deadline.ts"
import { firstLive, type Frame, isNoWait } from "./Frame.ts"
import { repeatOf } from "./Repeat.ts"

/** What users can read about the running call. */
export interface Info {
  /** The dependency whose call this is, and that call's number in the process. */
  readonly call: { readonly compartment: string; readonly id: number } | undefined
  readonly key: string | undefined
  readonly partition: string | undefined
  readonly priority: "high" | "normal" | "low"
  readonly weight: number
  /** From 0. Each retry and each hedge has the next number. */
  readonly attempt: number
  /** Until the earliest deadline around it, or infinite. */
  readonly remaining: Duration.Duration
  /** False inside a hedge, which takes a free permit or none. */
  readonly mayWait: boolean
  /** It is idempotent, so it may be repeated whatever it has done. */
  readonly mayRepeat: boolean
  /** A step of the call has succeeded, or has ended in a way that leaves its effect unknown. */
  readonly hasHadEffect: boolean
}

/** The claim of the dependency's call, but for what an `Execution.with` inside that call has changed. */
const claimOf = (frame: Frame | undefined): Claim => {
  if (frame?.call === undefined) return frame?.claim ?? PLAIN
  const { call, claim } = frame
  const pick = <K extends keyof Claim>(field: K) =>
    (claim[field] === call.outerClaim[field] ? call.claim : claim)[field]
  return { key: pick("key"), partition: pick("partition"), rank: pick("rank"), weight: call.claim.weight }
}

export const infoOf = (fiber: AnyFiber, frame: Frame | undefined, claim: Claim = claimOf(frame)): Info => {
  const live = firstLive(frame)
  const repeat = repeatOf(fiber)
  return {
    call: live?.call && { compartment: live.call.reporter.name, id: live.call.id },
    key: claim.key,
    partition: claim.partition,
    priority: PRIORITIES[claim.rank],
    weight: claim.weight,
    attempt: live?.attempt?.number ?? 0,
    remaining: Duration.millis(Math.max(0, timeLeft(live))),
    mayWait: !isNoWait(live, fiber),
    mayRepeat: repeat === undefined
      ? live?.attempt?.isIdempotent === true
      : repeat === "concurrently" || repeat === "sequentially",
    hasHadEffect: (live?.call ?? live)?.attempt?.hasHadEffect === true
  }
}
