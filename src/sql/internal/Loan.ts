import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import { markEffect, type RunningCall, runningCall } from "../../internal/extension/calls.ts"
import { failureOf } from "../../internal/extension/errors.ts"
import type { AnyFiber } from "../../internal/runtime/clock.ts"
import type { AnyExit } from "../../internal/runtime/fibers.ts"
import { verdictOn } from "./errors.ts"

export interface Lease {
  /** It may be called more than once. */
  release(): void
}

const loans = new WeakMap<object, Loan>()

/**
 * The permit of a running call to the dependency, lent to the SQL inside that call. It covers one connection, so
 * statements take turns. Nothing waits for a transaction, a Stream or a reserved connection, which may itself be waiting
 * for the one who asks: that one needs a permit of its own.
 */
export class Loan {
  private readonly call: RunningCall
  private turn: Semaphore.Semaphore | undefined = undefined
  private statements = 0
  private isTaken = false

  private constructor(call: RunningCall) {
    this.call = call
  }

  static around(fiber: AnyFiber, name: string): Loan | undefined {
    const call = runningCall(fiber, name)
    if (call === undefined) return undefined
    let loan = loans.get(call.identity)
    if (loan === undefined) loans.set(call.identity, loan = new Loan(call))
    return loan
  }

  /** Takes the permit for as long as the user's code likes, if nothing is using it. */
  take(): Lease | undefined {
    if (this.call.hasPermit && (this.isTaken || this.statements > 0)) return undefined
    this.isTaken = true
    return this.lease(() => this.isTaken = false)
  }

  /** A place in line for one statement, which has to run through `inTurn`. */
  join(): Lease | undefined {
    if (this.call.hasPermit && this.isTaken) return undefined
    this.statements++
    return this.lease(() => this.statements--)
  }

  inTurn<A, E, R>(statement: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> {
    const step = Effect.withFiber((fiber) => Effect.onExitPrimitive(statement, (exit) => reportStep(fiber, exit)))
    return this.call.hasPermit ? (this.turn ??= Semaphore.makeUnsafe(1)).withPermit(step) : step
  }

  private lease(giveBack: () => void): Lease {
    let hold: Lease | undefined = this.call.hold("serving")
    return {
      release: () => {
        const held = hold
        if (held === undefined) return
        hold = undefined
        giveBack()
        held.release()
      }
    }
  }
}

export const release = (lease: Lease | undefined): Effect.Effect<void> => Effect.sync(() => lease?.release())

/** SQL on a loan passes through no policy, so the call around it has to be told not to repeat what it has done. */
export const reportStep = (fiber: AnyFiber, exit: AnyExit): undefined => {
  if (exit._tag === "Success" || verdictOn(failureOf(exit.cause)?.error) === "failure") markEffect(fiber)
  return undefined
}
