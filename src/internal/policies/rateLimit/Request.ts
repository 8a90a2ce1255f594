import type * as Clock from "effect/Clock"
import type * as Effect from "effect/Effect"
import type { Reason as GateReason } from "../../admission/BulkheadError.ts"
import { annotate } from "../../compartment/Reporter.ts"
import type { Claim } from "../../kernel/Claim.ts"
import type { Frame } from "../../kernel/Frame.ts"
import type { Decision, Wait } from "../../kernel/Ticket.ts"
import { type AnyFiber, clockOf, nowOn } from "../../runtime/clock.ts"
import { spanOf } from "../../runtime/fibers.ts"
import type { Answer } from "./Account.ts"
import type { Cost } from "./cost.ts"
import type { Reason } from "./RateLimitError.ts"

/** A waiter's claim on a turn. Weights and partitions are the bulkhead's, so it keeps only the key and the priority. */
export class Request implements Claim {
  readonly partition = undefined
  readonly weight = 1
  readonly key: string | undefined
  readonly rank: number
  readonly cost: Cost
  readonly caller: AnyFiber
  readonly enclosing: Frame | undefined
  readonly clock: Clock.Clock
  readonly since: number
  /** The end of its `maxWait`, or its deadline. */
  readonly until: number
  /** The queue's decision. Undefined for a waiter that ran out of time or lost its place. */
  answer: Answer = undefined

  constructor(
    { key, rank }: Claim,
    cost: Cost,
    caller: AnyFiber,
    enclosing: Frame | undefined,
    since: number,
    until: number
  ) {
    this.key = key
    this.rank = rank
    this.cost = cost
    this.caller = caller
    this.enclosing = enclosing
    this.clock = clockOf(caller)
    this.since = since
    this.until = until
  }
}

interface Decider {
  follow(request: Request, decision: Decision<GateReason>): Decision<Reason>
  giveBack(request: Request): void
}

/** A request's wait at the gate. It is a class for the same reason as the gate's own `Waiting`. */
export class Queued implements Wait<Reason> {
  readonly _tag = "Wait"
  private readonly decider: Decider
  private readonly request: Request
  private readonly atGate: Wait<GateReason>

  constructor(decider: Decider, request: Request, atGate: Wait<GateReason>) {
    this.decider = decider
    this.request = request
    this.atGate = atGate
  }

  get until(): Effect.Effect<unknown> {
    return this.atGate.until
  }

  next(): Decision<Reason> {
    this.noteWait()
    return this.decider.follow(this.request, this.atGate.next())
  }

  cancel(): void {
    this.noteWait()
    this.atGate.cancel?.()
    this.decider.giveBack(this.request)
  }

  private noteWait(): void {
    const { caller, clock, since } = this.request
    if (spanOf(caller) !== undefined) annotate(caller, "rate_limit.wait_ms", nowOn(clock) - since)
  }
}
