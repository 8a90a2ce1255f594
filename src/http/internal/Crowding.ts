import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import { findPermit, hasPassedShedder } from "../../internal/extension/admission.ts"
import { timeLeft } from "../../internal/extension/calls.ts"
import { type AnyFiber, clockOf, systemClock } from "../../internal/runtime/clock.ts"
import { schedule } from "../../internal/runtime/fibers.ts"

// A handler that never waits has ended before the next request is read, so a bulkhead would count one at a time however
// many wait in the kernel. Once such handlers hog the event loop, an admitted request lets the others arrive first.
// To do that always would refuse most of a burst that a quick handler serves whole.

/** Such handlers hog the loop once they have had this many milliseconds more than half of its time. */
const HOGGING = 50

/** How far that figure can rise, and so how soon it falls again: in 200 ms of idleness. */
const MAX_EXCESS = 150

/** To refuse a handler that is quicker than this saves about as much as it costs. */
const QUICK = 0.5

/** One handler counts for no more than this, as a pause or a cold start can make any look slow once. */
const MAX_COUNTED = 30

/** The longest that a request waits for arrivals to stop. */
const MAX_WAIT = 50

/** What all the routes of the process share, as they share the event loop. */
const loop = { turn: 0, isTurnWatched: false, arrivals: 0, excess: 0, countedUntil: 0 }

const endTurn = (): void => {
  loop.turn++
  loop.isTurnWatched = false
}

const excessAt = (now: number): number => Math.max(0, loop.excess - Math.abs(now - loop.countedUntil) / 2)

/** Node accepts one connection in a turn and reads its request in the next, so it takes two to see that none is left. */
const twoTurns = Effect.andThen(Effect.yieldNow, Effect.yieldNow)

const untilQuiet = (until: number): Effect.Effect<void> => {
  const { arrivals } = loop
  return Effect.flatMap(
    twoTurns,
    () => loop.arrivals === arrivals || performance.now() > until ? Effect.void : untilQuiet(until)
  )
}

/** Makes the bulkhead of one route count the requests that have already arrived. */
export class Crowding {
  /** Near 1 if the route's latest handlers never waited and were not quick, and near 0 if none was so. */
  private slowShare = 0

  arrived(): void {
    loop.arrivals++
  }

  /** Starts an admitted request's handler, after the wait that is due, if any. */
  before<A, E, R>(
    fiber: AnyFiber,
    handle: (fiber: AnyFiber) => Effect.Effect<A, E, R>
  ): Effect.Effect<A, E | Cause.TimeoutError, R> {
    // On a crowded event loop, a deadline's timer can come after the handler's turn.
    const start = (): Effect.Effect<A, E | Cause.TimeoutError, R> =>
      timeLeft(fiber) > 0 ? handle(fiber) : Effect.fail(new Cause.TimeoutError("The request's deadline has passed"))
    return this.mustWait(fiber) ? Effect.flatMap(untilQuiet(performance.now() + MAX_WAIT), start) : start()
  }

  /** Call it as a handler starts, and what it returns as that handler ends. */
  time(fiber: AnyFiber): (() => void) | undefined {
    if (clockOf(fiber) !== systemClock) return undefined
    if (!loop.isTurnWatched) schedule(fiber, endTurn)
    loop.isTurnWatched = true
    const { turn } = loop
    const start = performance.now()
    return () => this.record(turn === loop.turn ? start : Infinity)
  }

  /** A shedder has made the request wait already, and with no permit there is nothing to count it. */
  private mustWait(fiber: AnyFiber): boolean {
    return this.slowShare >= 0.25 && clockOf(fiber) === systemClock && excessAt(performance.now()) > HOGGING &&
      !hasPassedShedder(fiber) && findPermit(fiber, () => true) !== undefined
  }

  private record(start: number): void {
    const now = performance.now()
    // Handlers that wait only for microtasks overlap, and the time that they share counts once.
    const millis = now - Math.max(start, Math.min(now, loop.countedUntil))
    this.slowShare += ((millis > QUICK ? 1 : 0) - this.slowShare) / 16
    if (millis > QUICK) {
      loop.excess = Math.min(MAX_EXCESS, excessAt(now - millis) + Math.min(millis / 2, MAX_COUNTED))
      loop.countedUntil = now
    }
  }
}
