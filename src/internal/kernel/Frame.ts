import type * as Clock from "effect/Clock"
import type * as Context from "effect/Context"
import type { Classifier } from "../compartment/Classifier.ts"
import type { Reporter } from "../compartment/Reporter.ts"
import { type AnyFiber, clockOf, nowOn } from "../runtime/clock.ts"
import { FiberLocal } from "../runtime/FiberLocal.ts"
import type { AnyExit } from "../runtime/fibers.ts"
import type { Attempt } from "./Attempt.ts"
import { type Claim, PLAIN } from "./Claim.ts"
import { Stopwatch } from "./Stopwatch.ts"

/**
 * Why a frame is kept after its work has ended, or marked before. `"abandoned"` is for interrupted work whose caller has
 * left, `"hung"` for such work that is still waited for, `"background"` for `Work.hold`, and `"serving"` for work whose
 * caller is still there, as when a response is being sent.
 */
export type HoldKind = "abandoned" | "hung" | "background" | "serving"

/** Whatever a frame keeps until its last hold has gone: a permit, or a place among a dependency's calls. */
export interface Resource {
  /** Follows the frame while it is kept by work that nobody is waiting for. */
  readonly leftovers?: { update(frame: Frame, state: "abandoned" | "background" | undefined): void } | undefined
  /** What it counts for among the leftovers. Default: 1. */
  readonly weight?: number
  readonly reporter?: Reporter
  /** Where its work last ran, to say which call it is. It is dropped on release, as it has the frames before it. */
  context?: Context.Context<never> | undefined
  /** A Stream inside has given its first element. */
  firstElement?(): void
  release?(now: number | undefined): void
}

/** One call to a dependency, as the policies and the work inside it see it. */
export interface CallInfo {
  readonly id: number
  readonly reporter: Reporter
  readonly classifier: Classifier
  /** For this dependency's own policies. Others inside the call get the frame's. */
  readonly claim: Claim
  /** The claim of the work around the call. */
  readonly outerClaim: Claim
  /** All the call's attempts as one. */
  readonly attempt: Attempt
  /** The dependency's time to drain is over, so no further attempt may start. */
  readonly isHalted: boolean
  onLate(exit: AnyExit): void
}

/** What a frame sets for all that runs inside it. The rest is inherited. */
export interface Overrides {
  readonly claim?: Claim
  readonly attempt?: Attempt
  readonly noWait?: boolean
  /** The frame is that of a dependency's call, which no hold passes. */
  readonly call?: CallInfo | undefined
}

let frames = 0

/**
 * One stretch of protected work, as the code inside it sees it. Fibers inherit it, and can outlive it.
 *
 *     running ── end() ──▶ kept by holds ── last hold gone ──▶ ended, and its resource released
 */
export class Frame {
  readonly id: number = ++frames
  readonly caller: AnyFiber
  readonly clock: Clock.Clock
  readonly resource: Resource | undefined
  readonly claim: Claim
  readonly attempt: Attempt | undefined
  readonly call: CallInfo | undefined
  private waitsForNothing: boolean
  private enclosing: Frame | undefined
  private running = true
  /** The work itself is the first. */
  private holds = 1
  private holdsByKind: Record<HoldKind, number> | undefined = undefined
  private hasHung = false
  private emitted = false
  private stopwatch: Stopwatch | undefined = undefined

  constructor(enclosing: Frame | undefined, caller: AnyFiber, resource?: Resource, own?: Overrides) {
    const live = this.enclosing = firstLive(enclosing)
    this.caller = caller
    this.clock = clockOf(caller)
    this.resource = resource
    // A background fiber keeps the key and priority of the work that started it, and nothing else.
    this.claim = own?.claim ?? enclosing?.claim ?? PLAIN
    this.attempt = own?.attempt ?? live?.attempt
    this.call = own?.call ?? live?.call
    this.waitsForNothing = own?.noWait ?? (own?.call === undefined && isNoWait(live, caller))
  }

  /** The fiber that runs the work. */
  get fiber(): AnyFiber | undefined {
    return this.caller
  }

  /** The policies inside take a free permit or none, as for a hedge. Fibers forked inside do not inherit it. */
  get noWait(): boolean {
    return this.waitsForNothing
  }

  get isLive(): boolean {
    return this.holds > 0
  }

  get isRunning(): boolean {
    return this.running
  }

  /** A Stream has given its reader an element, which another attempt would give again. */
  get hasEmitted(): boolean {
    return this.emitted
  }

  /** The work was asked to stop, so all that still runs in its fiber is a finalizer or uninterruptible. */
  get isInterrupted(): boolean {
    return false
  }

  /** It was interrupted, or a timeout inside it ended it. */
  protected get wasCutShort(): boolean {
    return this.isInterrupted
  }

  /** Its time ran out while the work was running, and not while it was waiting for admission. */
  get overran(): boolean {
    return false
  }

  get deadline(): number {
    return Infinity
  }

  /** Reports the work's late result, where no permit or dependency does. */
  get lateReporter(): Reporter | undefined {
    return undefined
  }

  /** The frame around this one, which may have ended. */
  get outer(): Frame | undefined {
    return this.enclosing
  }

  /** The nearest live frame around this one. */
  get parent(): Frame | undefined {
    return firstLive(this.enclosing)
  }

  /** The same, but never one outside the dependency's call. */
  get holder(): Frame | undefined {
    const { parent } = this
    return parent?.call === this.call ? parent : undefined
  }

  /** Whether a call inside is waiting for admission. */
  get isWaiting(): boolean {
    return this.stopwatch?.isPaused === true
  }

  /** Whether interrupted work inside it is still waited for. */
  get isHung(): boolean {
    return this.holdsByKind !== undefined && this.holdsByKind.hung > 0
  }

  /** Asks the work to stop. Its caller gets `answer` in place of the interruption, where there is a caller to tell. */
  interrupt(_answer?: AnyExit): void {}

  /** A Stream inside has given an element, and stands still until its reader asks for the next. */
  onElement(isFirst: boolean): void {
    if (!isFirst) return
    this.emitted = true
    // A hedge that has given an element is the call now, and waits like any other.
    this.waitsForNothing = false
    // A Stream's speed is its time to the first element: the rest depends on its length and its reader.
    this.beginWait(nowOn(this.clock))
    this.resource?.firstElement?.()
  }

  onDemand(): void {}

  /** Where a stand-in goes through the policies in the work's place, does `act` for it too. The latest for a `topic` counts. */
  mirror(_topic: string, _act: (standIn: Frame | undefined) => void): void {}

  beginWait(now: number): void {
    ;(this.stopwatch ??= new Stopwatch()).pause(now)
  }

  endWait(now: number): void {
    this.stopwatch!.resume(now)
  }

  /** The time from `since` to `now` in which nothing inside waited for admission. */
  workTime(since: number, now: number): number {
    return this.stopwatch === undefined ? now - since : this.stopwatch.read(since, now)
  }

  /** The work itself has ended. */
  end(now?: number): void {
    this.running = false
    this.changeHolds(-1, now)
  }

  /** Adds or, with -1, removes a hold. */
  hold(kind: HoldKind, change: 1 | -1): void {
    ;(this.holdsByKind ??= { abandoned: 0, hung: 0, background: 0, serving: 0 })[kind] += change
    this.changeHolds(change)
  }

  private changeHolds(change: number, now?: number): void {
    this.holds += change
    if (this.holdsByKind !== undefined) this.resource?.leftovers?.update(this, this.leftoverState(this.holdsByKind))
    if (this.holds > 0) return
    // Background fibers that fork one another would otherwise keep an ever longer chain of ended frames.
    this.enclosing = this.parent
    this.resource?.release?.(now)
  }

  private leftoverState(holds: Record<HoldKind, number>): "abandoned" | "background" | undefined {
    // Work that has hung stays abandoned while anything holds it, or it would be reported twice and read as stuck late.
    this.hasHung = holds.hung > 0 || (this.hasHung && holds.abandoned + holds.background > 0)
    if (this.hasHung) return "abandoned"
    if (this.running || this.holds === 0) return undefined
    return holds.abandoned > 0 || this.wasCutShort ? "abandoned" : holds.background > 0 ? "background" : undefined
  }
}

export const firstLive = (frame: Frame | undefined): Frame | undefined => {
  while (frame !== undefined && !frame.isLive) frame = frame.outer
  return frame
}

export const CurrentFrame: FiberLocal<Frame> = new FiberLocal<Frame>("effect-bulkhead/Frame", "~eb:")

/** The innermost frame that the fiber is inside. It may have ended, if the fiber runs in the background. */
export const frameOf = (fiber: AnyFiber): Frame | undefined => CurrentFrame.get(fiber)

export const isNoWait = (frame: Frame | undefined, fiber: AnyFiber): boolean =>
  frame !== undefined && frame.noWait && frame.fiber === fiber && frame.isRunning

export const isInside = (inner: Frame | undefined, outer: Frame): boolean => {
  while (inner !== undefined && inner !== outer) inner = inner.parent
  return inner !== undefined
}

/** The claim that a policy of the compartment `name` goes by. */
export const claimFor = (frame: Frame | undefined, name: string): Claim =>
  frame === undefined ? PLAIN : frame.call?.reporter.name === name && frame.isLive ? frame.call.claim : frame.claim
