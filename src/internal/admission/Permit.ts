import type * as Clock from "effect/Clock"
import type * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"
import { type Frame, frameOf, isImpatient } from "../kernel/Frame.ts"
import type { Outcome } from "../kernel/outcome.ts"
import { type AnyFiber, clockOf, nowOn } from "../runtime/clock.ts"
import type { Timer } from "../runtime/Timers.ts"
import type { BulkheadError } from "./BulkheadError.ts"
import type { Gate } from "./Gate.ts"
import type { Line } from "./Line.ts"

/** What a call asks of a bulkhead. */
export interface Claim {
  readonly weight: number
  readonly partition: string | undefined
  readonly key: string | undefined
  /** Priority as an index: 0 is high, 1 normal and 2 low. */
  readonly rank: number
}

export const PLAIN: Claim = { weight: 1, partition: undefined, key: undefined, rank: 1 }

/** One call's standing with one gate, from its arrival until the last thing holding it ends. */
export class Permit {
  readonly gate: Gate
  readonly claim: Claim
  readonly caller: AnyFiber
  readonly clock: Clock.Clock
  /** The frame that the caller is inside. */
  readonly enclosing: Frame | undefined
  state: "arriving" | "waiting" | "granted" | "running" | "abandoned" | "stuck" | "ended" = "arriving"
  refusal: BulkheadError | undefined = undefined
  /** The frame that holds the permit, once the work has started. */
  frame: Frame | undefined = undefined
  /** When the wait began, and later when the work did. */
  since = 0
  waited = 0
  /** Permits held, this one included, when the work started. */
  load = 0
  /** The end of the longest wait, and later of the time to count as stuck. */
  timer: Timer<Permit> | undefined = undefined
  resume: ((effect: Effect.Effect<void>) => void) | undefined = undefined
  nextToWake: Permit | undefined = undefined
  /** While it waits: the frames with permits that cannot end before it does. */
  blocks: ReadonlyArray<Frame> | undefined = undefined
  line: Line | undefined = undefined
  /** Belongs to the gate's `Admission`. */
  seat: unknown = undefined
  /** The gate's list of holders, once granted. Until then the `Admission` may use these links. */
  previous: Permit | undefined = undefined
  next: Permit | undefined = undefined

  constructor(gate: Gate, claim: Claim, caller: AnyFiber) {
    this.gate = gate
    this.claim = claim
    this.caller = caller
    this.clock = clockOf(caller)
    this.enclosing = frameOf(caller)
  }

  get isImpatient(): boolean {
    return isImpatient(this.enclosing)
  }

  settle(outcome: Outcome, now: number, exit?: Exit.Exit<unknown, unknown>): void {
    this.gate.settle(this, outcome, now, exit)
  }

  abandon(): void {
    if (this.state === "running") this.gate.abandoned.add(this)
  }

  release(now: number = nowOn(this.clock)): void {
    this.gate.release(this, now)
  }
}
