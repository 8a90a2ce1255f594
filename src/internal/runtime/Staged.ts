import type * as Effect from "effect/Effect"
import * as Effectable from "effect/Effectable"
import type { AnyFiber } from "./clock.ts"

export type AnyEffect = Effect.Effect<unknown, unknown, unknown>

/** A policy at run time: given work and the fiber that has reached it, the effect to run in its place. */
export interface Stage {
  enter(work: AnyEffect, fiber: AnyFiber): AnyEffect
}

/**
 * Work under a stage, as an Effect. It is one small object where `Effect.withFiber` takes three, and the next stage can
 * look inside it.
 */
export class Staged {
  readonly stage: Stage
  readonly work: AnyEffect

  constructor(stage: Stage, work: AnyEffect) {
    this.stage = stage
    this.work = work
  }
}

Object.setPrototypeOf(
  Staged.prototype,
  Effectable.Prototype<AnyEffect & Staged>({
    label: "effect-bulkhead/Staged",
    evaluate(fiber) {
      return this.stage.enter(this.work, fiber)
    }
  })
)

export const staged = (stage: Stage, work: AnyEffect): AnyEffect => new Staged(stage, work) as unknown as AnyEffect

/** Saves the fiber a step when `work` is the very next thing that it will run. A stage takes nothing in `enter` itself. */
export const enter = (work: AnyEffect, fiber: AnyFiber): AnyEffect =>
  work instanceof Staged ? work.stage.enter(work.work, fiber) : work
