import type * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Scheduler from "effect/Scheduler"
import { InShadow } from "../../compartment/Reporter.ts"
import { type AnyFiber, clockOf, isManual, nowOn, systemClock } from "../../runtime/clock.ts"
import { startFiber } from "../../runtime/fibers.ts"
import { Intake } from "./Intake.ts"
import type { Loop } from "./Turns.ts"

const loopOf = (clock: Clock.Clock, scheduler: Scheduler.Scheduler): Loop => ({
  now: () => nowOn(clock),
  // One dispatcher would run all its tasks in one go, with no microtasks between them.
  nextTurn: (task) => scheduler.makeDispatcher().scheduleTask(task, 0),
  after: (millis, task) => {
    const sleeper = startFiber(Context.make(Scheduler.Scheduler, scheduler), clock.sleep(Duration.millis(millis)))
    sleeper.addObserver((exit) => exit._tag === "Success" && task())
    return () => sleeper.interruptUnsafe()
  }
})

/** A simulation has a clock of its own, and so an event loop of its own. */
const intakes = new WeakMap<Clock.Clock, Intake>()

/**
 * The intake of the fiber's event loop. There is none under TestClock or `runSync`, where no call waits for a loop, nor
 * for the stand-in of an observed call, which would take the place of a real one.
 */
export const intakeOf = (fiber: AnyFiber): Intake | undefined => {
  const clock = clockOf(fiber)
  const scheduler = fiber.getRef(Scheduler.Scheduler)
  if (scheduler.executionMode === "sync" || isManual(clock) || fiber.getRef(InShadow)) return undefined
  if (!intakes.has(clock)) {
    intakes.set(clock, new Intake(loopOf(clock, clock === systemClock ? new Scheduler.MixedScheduler() : scheduler)))
  }
  return intakes.get(clock)
}
