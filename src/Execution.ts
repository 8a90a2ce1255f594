/**
 * The context of the running call: whose it is, how urgent, and how much time it has left.
 *
 * @module
 */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { type CallRules, checkClaim, overlay, PLAIN } from "./internal/kernel/Claim.ts"
import { withOverrides } from "./internal/kernel/execution.ts"
import { frameOf } from "./internal/kernel/Frame.ts"
import { type Info, infoOf } from "./internal/kernel/info.ts"
import { asPolicy, invalid } from "./internal/kernel/policy.ts"
import type { Policy } from "./Policy.ts"

/** The running call, as it is at one moment. */
export interface Execution extends Info {}

/** The options of `with`. What they leave out stays as it is. */
export interface Options {
  /** A tenant or host. Waiting keys take turns, and each has a circuit of its own. */
  readonly key?: string | number | undefined
  /** A bulkhead that has no partition of this name treats the call as having none. */
  readonly partition?: string | undefined
  readonly priority?: "high" | "normal" | "low" | undefined
}

/** Outside any policy it has the defaults, and no deadline. */
export const current: Effect.Effect<Execution> = Effect.withFiberSucceed((fiber) => infoOf(fiber, frameOf(fiber)))

/** The time until the earliest deadline around the running code. It is infinite where there is none. */
export const remaining: Effect.Effect<Duration.Duration> = Effect.map(current, ({ remaining }) => remaining)

/** The number of the running attempt, from 0. */
export const attempt: Effect.Effect<number> = Effect.map(current, ({ attempt }) => attempt)

const rules: CallRules = { subject: "Execution.with", fields: ["partition", "key", "priority"], partitions: undefined }

const with_ = (options: Options): Policy => {
  const error = checkClaim(rules, options)
  return asPolicy(
    error !== undefined
      ? invalid(error)
      : (work) => withOverrides(work, (enclosing) => ({ claim: overlay(enclosing?.claim ?? PLAIN, options) }))
  )
}

export {
  /**
   * Says whose work this is, for every policy and dependency inside. A `with` of their own takes precedence. A Stream
   * that the work only returns, such as a response's body, runs outside it: use `.stream` for that.
   *
   * @example
   * handler.pipe(Execution.with({ key: tenant, priority: "high" }))
   */
  with_ as with
}
