import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import * as Hash from "effect/Hash"
import { type AnyFiber, forgetClock, rememberClock } from "../runtime/clock.ts"
import { type AnyEffect, makeEffectable } from "../runtime/fibers.ts"
import { CurrentFrame, type Frame, frameOf } from "./Frame.ts"

/**
 * An Effect of this package's own. A policy hands its frame straight to a step inside it, and puts the frame into the
 * fiber's context only for other effects. That saves time and changes nothing else.
 */
export abstract class Step {
  /**
   * The effect to run in its place. The fiber can be interrupted before it runs that effect, so whatever has to be given
   * back needs an `onExitFromHere`. For that reason a caller returns the result to the fiber as it is, and never wraps it.
   */
  abstract run(fiber: AnyFiber, frame: Frame | undefined): AnyEffect

  get effect(): AnyEffect {
    return this as unknown as AnyEffect
  }

  /** As a key it goes by identity. Effect would otherwise compare, and call the getters of, all that a policy can reach. */
  [Equal.symbol](that: unknown): boolean {
    return this === that
  }

  [Hash.symbol](): number {
    return Hash.random(this)
  }
}

makeEffectable(Step, function(fiber) {
  rememberClock(fiber)
  const next = this.run(fiber, frameOf(fiber))
  forgetClock()
  return next
})

/** A policy at run time. See `Step.run` for what `enter` may do. */
export interface Stage {
  enter(work: AnyEffect, fiber: AnyFiber, enclosing: Frame | undefined): AnyEffect
}

/** Work under a stage. */
export class Staged extends Step {
  readonly stage: Stage
  readonly work: AnyEffect

  constructor(stage: Stage, work: AnyEffect) {
    super()
    this.stage = stage
    this.work = work
  }

  run(fiber: AnyFiber, frame: Frame | undefined): AnyEffect {
    return this.stage.enter(this.work, fiber, frame)
  }
}

export const staged = (stage: Stage, work: AnyEffect): AnyEffect => new Staged(stage, work).effect

/** `work` inside `frame`, as the very next thing that `fiber` runs. Never wrap the result: see `Step.run`. */
export const enter = (work: AnyEffect, fiber: AnyFiber, frame: Frame | undefined): AnyEffect =>
  work instanceof Step
    ? work.run(fiber, frame)
    : frame === undefined || CurrentFrame.isIn(fiber, frame)
    ? work
    : Effect.updateContext(work, () => CurrentFrame.add(fiber, frame) as never)
