import type * as Clock from "effect/Clock"
import type * as Context from "effect/Context"
import type { Reporter } from "../compartment/Reporter.ts"
import type { Claim } from "../kernel/Claim.ts"
import { type Frame, isNoWait } from "../kernel/Frame.ts"
import type { Leftovers } from "../kernel/Leftovers.ts"
import type { Outcome } from "../kernel/outcome.ts"
import type { Refusal, Ticket } from "../kernel/Ticket.ts"
import { type AnyFiber, clockOf, nowOn } from "../runtime/clock.ts"
import type { AnyExit } from "../runtime/fibers.ts"
import type { Timer } from "../runtime/Timers.ts"
import type { Reason } from "./BulkheadError.ts"
import type { Gate } from "./Gate.ts"
import type { Line } from "./Line.ts"
import { Waiting } from "./Waiting.ts"

export type State = "arriving" | "waiting" | "granted" | "running" | "ended"

/**
 * One call's standing with one gate, from its arrival until the last thing that holds it has ended.
 *
 *     arriving ──▶ waiting ──▶ granted ──▶ running ──▶ ended      Any of the first three can end in a refusal.
 *         └───────────────────────▲
 */
export class Permit implements Ticket {
  readonly gate: Gate
  readonly claim: Claim
  readonly caller: AnyFiber
  readonly clock: Clock.Clock
  /** The frame that the caller is inside. It is dropped on release, as a background fiber may keep the permit. */
  enclosing: Frame | undefined
  context: Context.Context<never> | undefined = undefined
  /** Links in its `Line` while it waits, and among the gate's holders once it is granted. */
  previous: Permit | undefined = undefined
  next: Permit | undefined = undefined
  line: Line | undefined = undefined
  /** For the gate's `Admission` to keep what it likes in. */
  note: unknown = undefined
  private current: State = "arriving"
  private refused: Refusal<Reason> | undefined = undefined
  private holder: Frame | undefined = undefined
  private waiting: Waiting | undefined = undefined
  private hasPlace = false
  private startedAt: number | undefined = undefined
  private heldAtStart = 0

  constructor(gate: Gate, claim: Claim, caller: AnyFiber, enclosing: Frame | undefined) {
    this.gate = gate
    this.claim = claim
    this.caller = caller
    this.clock = clockOf(caller)
    this.enclosing = enclosing
  }

  get _tag(): "Admit" {
    return "Admit"
  }

  get needs(): "fiber" {
    return "fiber"
  }

  get state(): State {
    return this.current
  }

  get refusal(): Refusal<Reason> | undefined {
    return this.refused
  }

  /** The frame that holds the permit, once the work has started. */
  get frame(): Frame | undefined {
    return this.holder
  }

  get noWait(): boolean {
    return isNoWait(this.enclosing, this.caller)
  }

  /** When it began to wait. */
  get waitingSince(): number | undefined {
    return this.waiting?.since
  }

  /** As it was when the call began to wait. */
  get maxWait(): number {
    return this.waiting?.maxWait ?? 0
  }

  get admittedAt(): number {
    return this.startedAt!
  }

  get waited(): number {
    return this.waiting === undefined ? 0 : this.admittedAt - this.waiting.since
  }

  /** Permits held, this one included, when the work started. */
  get load(): number {
    return this.heldAtStart
  }

  get weight(): number {
    return this.claim.weight
  }

  get leftovers(): Leftovers {
    return this.gate.leftovers
  }

  get reporter(): Reporter {
    return this.gate.reporter
  }

  /** Takes a place in the gate's queue, if it may wait and there is one. It keeps that until it stops waiting. */
  takePlace(): boolean {
    return this.hasPlace ||= !this.noWait && this.gate.places.take()
  }

  /** Takes over the place of a waiter that is about to be refused. */
  takePlaceOf(other: Permit): void {
    this.hasPlace = other.hasPlace
    other.hasPlace = false
  }

  wait(since: number, timer: Timer<Permit> | undefined): Waiting {
    this.current = "waiting"
    return this.waiting = new Waiting(this, since, timer)
  }

  /** Records the answer, which is a grant unless it is a refusal or `"left"`. Returns whether a caller is to be woken. */
  answer(answer: Refusal<Reason> | "granted" | "left"): boolean {
    this.current = answer === "granted" ? "granted" : "ended"
    if (typeof answer === "object") this.refused = answer
    if (this.hasPlace) this.gate.places.giveBack()
    this.hasPlace = false
    return this.waiting?.stop() === true && answer !== "left"
  }

  wake(): void {
    this.waiting!.wake()
  }

  start(now: number): void {
    this.current = "running"
    this.startedAt = now
    this.heldAtStart = this.gate.capacity.held
  }

  attach(frame: Frame): void {
    this.holder = frame
    this.context = this.caller.context
  }

  settle(outcome: Outcome, exit: AnyExit | undefined, _frame: Frame | undefined, now: number | undefined): void {
    this.gate.settle(this, outcome, exit, now ?? nowOn(this.clock))
  }

  release(now: number | undefined): void {
    const ran = this.current === "running"
    this.current = "ended"
    this.enclosing = this.context = undefined
    this.gate.release(this, ran, now ?? nowOn(this.clock))
  }
}
