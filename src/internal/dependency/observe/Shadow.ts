import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Latch from "effect/Latch"
import { InShadow } from "../../compartment/Reporter.ts"
import { runInFrame, withoutFrames } from "../../kernel/execution.ts"
import { type CallInfo, Frame, frameOf, type Resource } from "../../kernel/Frame.ts"
import { Hold } from "../../kernel/Hold.ts"
import { failureOf, outcomeOf } from "../../kernel/outcome.ts"
import type { Wrap } from "../../kernel/policy.ts"
import { type AnyFiber, nowOn } from "../../runtime/clock.ts"
import { type AnyEffect, type AnyExit, startFiber } from "../../runtime/fibers.ts"
import type { Observation } from "./Observation.ts"

/** A shadow that is less than this behind its call keeps no timer for the difference. */
const NO_DELAY = 1

/** Something that the real work does once, and how long after its start. */
class Milestone {
  readonly reached: Latch.Latch = Latch.makeUnsafe()
  after: number | undefined = undefined

  reach(after: number): void {
    this.after = after
    this.reached.openUnsafe()
  }
}

/**
 * The frame of work that runs unhindered, and its shadow: a stand-in that goes through the policies in its place. The
 * shadow waits and is refused as the work would have been. Once admitted it takes as long as the work, and ends as it did.
 */
export class Shadow extends Frame {
  private readonly observation: Observation
  private readonly all: Set<Shadow>
  private readonly startedAt: number = nowOn(this.clock)
  private readonly exited = new Milestone()
  private readonly ended = new Milestone()
  private exit: AnyExit | undefined = undefined
  private isProlonged = false
  /** The shadow's own, and then one that keeps its permits for as long as the real work outlived its result. */
  private readonly fibers: Array<AnyFiber> = []
  private admittedAt: number | undefined = undefined
  /** The frames of the policies around the shadow, innermost first. */
  private readonly admittedBy: Array<Frame> = []

  /** What the work has said to its policies before the shadow got through them. */
  private readonly unsaid = new Map<string, (standIn: Frame | undefined) => void>()

  /** `all` has the shadows that have not ended. */
  constructor(enclosing: Frame, caller: AnyFiber, observation: Observation, all: Set<Shadow>) {
    const resource: Resource = { release: () => this.release() }
    super(enclosing, caller, resource)
    this.observation = observation
    this.all = all
  }

  /** `runsOn` says that the work is known to go on when it is interrupted. */
  start(policies: Wrap, runsOn: boolean): void {
    const { claim, outerClaim } = this.call as CallInfo
    this.observation.began(claim.weight)
    const replay = Effect.withFiber((fiber) => this.replay(fiber, runsOn))
    this.run(
      Effect.withFiber((fiber) =>
        runInFrame(policies(replay), fiber, new Frame(undefined, fiber, undefined, { claim: outerClaim }))
      )
    )
  }

  /** The work is about to return a part of its answer. It has finished when the result of this is called. */
  prolong(): (exit: AnyExit) => void {
    this.isProlonged = true
    return (exit) => {
      this.isProlonged = false
      this.finish(exit)
    }
  }

  finish(exit: AnyExit): undefined {
    if (this.exit !== undefined || (this.isProlonged && exit._tag === "Success")) return
    const outcome = outcomeOf(exit)
    if (outcome === "succeeded" && !this.hasEmitted) this.observation.answered(this.age)
    if (exit._tag === "Failure") this.observation.excuse(failureOf(exit.cause)?.error)
    this.exit = exit
    this.end()
    if (outcome === "interrupted") this.fibers[0].interruptUnsafe()
    else this.exited.reach(this.age)
  }

  /** The dependency has stopped observing. From now on a shadow keeps a permit only while its work really runs. */
  catchUp(): void {
    if (this.admittedAt === undefined || !this.isLive) this.fibers.forEach((fiber) => fiber.interruptUnsafe())
    else this.admittedAt = this.startedAt
  }

  override onElement(isFirst: boolean): void {
    super.onElement(isFirst)
    if (isFirst) this.observation.answered(this.age)
    for (const frame of this.admittedBy) frame.onElement(isFirst)
  }

  override onDemand(): void {
    for (const frame of this.admittedBy) frame.onDemand()
  }

  override mirror(topic: string, act: (standIn: Frame | undefined) => void): void {
    if (this.admittedAt === undefined) this.unsaid.set(topic, act)
    else act(this.admittedBy[0])
  }

  private get age(): number {
    return nowOn(this.clock) - this.startedAt
  }

  private release(): void {
    this.observation.ended(this.call!.claim.weight)
    this.ended.reach(this.age)
  }

  private run(work: AnyEffect): void {
    const fiber = startFiber(Context.add(withoutFrames(this.caller.context), InShadow, true), work)
    this.fibers.push(fiber)
    this.all.add(this)
    fiber.addObserver(() => this.fibers.every((each) => each.pollUnsafe() !== undefined) && this.all.delete(this))
  }

  private replay(fiber: AnyFiber, runsOn: boolean): AnyEffect {
    const innermost = frameOf(fiber)
    this.admittedAt = nowOn(this.clock)
    for (let frame = innermost; frame !== undefined; frame = frame.holder) this.admittedBy.push(frame)
    for (const act of this.unsaid.values()) act(innermost)
    if (this.hasEmitted) this.admittedBy.forEach((frame) => frame.onElement(true))
    return Effect.onExitPrimitive(Effect.flatMap(this.until(this.exited), () => this.exit!), (exit) => {
      this.admittedBy.length = 0
      const wasCutOff = Exit.hasInterrupts(exit)
      const outlives = wasCutOff
        ? this.isLive && (runsOn || this.exit !== undefined)
        : this.ended.after === undefined || this.ended.after - this.exited.after! > NO_DELAY
      if (!outlives) return
      const hold = wasCutOff ? Hold.forAbandoned(innermost) : new Hold(innermost, "serving")
      this.run(Effect.ensuring(this.until(this.ended), Effect.sync(() => hold.release())))
      return undefined
    })
  }

  /** Waits until the shadow has run for as long as the work had when it reached `milestone`. */
  private until(milestone: Milestone): Effect.Effect<void> {
    return Effect.flatMap(milestone.reached.await, () => {
      const behind = this.admittedAt! + milestone.after! - nowOn(this.clock)
      return behind > NO_DELAY ? Effect.sleep(behind) : Effect.void
    })
  }
}
