import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import type { Tagged } from "../compartment/rejection.ts"
import { type AnyFiber, clockOf, nowOn } from "../runtime/clock.ts"
import { type AnyEffect, type AnyExit, isolated, setContext } from "../runtime/fibers.ts"
import { maskedOnExitFromHere } from "../runtime/handlers.ts"
import { Call } from "./Call.ts"
import { CurrentFrame, firstLive, Frame, frameOf, isInside, isNoWait } from "./Frame.ts"
import { Hold } from "./Hold.ts"
import { outcomeOf } from "./outcome.ts"
import type { Refusals } from "./Refusals.ts"
import { enter, Staged } from "./Step.ts"
import type { Decision, Refusal, Ticket, Wait } from "./Ticket.ts"
import { timeLimitOf } from "./TimeLimit.ts"
import { markWithdrawn } from "./withdrawal.ts"

export const refuse = <Reason extends Tagged>(
  refusals: Refusals<Reason>,
  refusal: Refusal<Reason>,
  caller: AnyFiber,
  enclosing: Frame | undefined
): AnyEffect => Exit.fail(refusals.reject(refusal, isNoWait(enclosing, caller) ? undefined : caller))

export const settle = (ticket: Ticket, exit: AnyExit, frame: Frame | undefined, caller: AnyFiber): undefined => {
  frame?.attempt?.stepEnded(false, exit, caller)
  ticket.settle?.(outcomeOf(exit), exit, frame, undefined)
}

/**
 * One call that a guard has not refused at once, through its waits and its work. Each step notes what it has taken before
 * it returns, so that one exit handler, `end`, can give that back wherever the caller is interrupted.
 */
export class GuardedCall<Reason extends Tagged> {
  private readonly refusals: Refusals<Reason>
  /** The work, or the Scope that is to keep the ticket. */
  private readonly use: AnyEffect | ForScope
  private readonly caller: AnyFiber
  private readonly enclosing: Frame | undefined
  /** From a guard directly around this one. It hears only of a call that starts. */
  private readonly outer: Ticket | undefined
  private isUninterruptible = false
  private waiting: Wait<Reason> | undefined = undefined
  private paused: Array<Frame> | undefined = undefined
  private taken: Call | TicketFrame | Ticket | undefined = undefined

  constructor(
    refusals: Refusals<Reason>,
    use: AnyEffect | ForScope,
    caller: AnyFiber,
    enclosing: Frame | undefined,
    outer: Ticket | undefined
  ) {
    this.refusals = refusals
    this.use = use
    this.caller = caller
    this.enclosing = enclosing
    this.outer = outer
  }

  run(decision: Decision<Reason>): AnyEffect {
    this.isUninterruptible = maskedOnExitFromHere(this.caller, this.end.bind(this))
    return this.follow(decision)
  }

  private follow(decision: Decision<Reason>): AnyEffect {
    switch (decision._tag) {
      case "Admit":
        return this.start(decision)
      case "Refuse":
        return refuse(this.refusals, decision, this.caller, this.enclosing)
      case "Wait":
        this.waiting = decision
        this.paused = pauseAround(this.enclosing)
        this.enclosing?.attempt?.tellOfWait("began")
        return Effect.flatMap(decision.until, this.goOn.bind(this))
    }
  }

  private end(exit: AnyExit): Effect.Effect<void> | undefined {
    const { taken, use } = this
    if (taken instanceof Call) {
      const leaving = taken.leave()
      return leaving === undefined ? this.tellOuter(exit) : Effect.map(leaving, () => this.tellOuter(exit))
    }
    if (taken instanceof TicketFrame) {
      if (!(use instanceof ForScope)) return taken.close(exit)
      return Scope.addFinalizerExit(use.scope, (exit) => Effect.sync(() => taken.close(exit)))
    }
    if (taken !== undefined) return settle(taken, exit, this.enclosing, this.caller)
    if (this.waiting === undefined) return
    if (outcomeOf(exit) === "interrupted") {
      markWithdrawn(this.caller)
      this.enclosing?.attempt?.tellOfWait("withdrew")
    }
    this.stopWaiting().cancel?.()
  }

  private start(ticket: Ticket): AnyEffect {
    const { caller, enclosing, use } = this
    if (use instanceof ForScope) {
      setContext(caller, CurrentFrame.add(caller, this.taken = new TicketFrame(enclosing, caller, ticket)))
      return Effect.void
    }
    if (ticket.needs === "fiber") {
      const limit = use instanceof Staged ? timeLimitOf(use.stage) : undefined
      const work = limit === undefined ? use : (use as unknown as Staged).work
      const call = this.taken = new Call(enclosing, caller, ticket, limit)
      return call.run(work, ticket.admittedAt ?? nowOn(clockOf(caller)), this.isUninterruptible)
    }
    const frame = ticket.needs === "nothing" ? undefined : new TicketFrame(enclosing, caller, ticket)
    if (frame === undefined) enclosing?.attempt?.stepStarted(false)
    this.taken = frame ?? ticket
    return enter(use, caller, frame ?? enclosing)
  }

  private goOn(): AnyEffect {
    return this.follow(this.stopWaiting().next())
  }

  private stopWaiting(): Wait<Reason> {
    const { paused, waiting } = this
    this.waiting = this.paused = undefined
    paused?.forEach((frame) => frame.endWait(nowOn(frame.clock)))
    return waiting!
  }

  /** The attempt has heard of the call through this guard's own ticket. */
  private tellOuter(exit: AnyExit): undefined {
    this.outer?.settle?.(outcomeOf(exit), exit, this.enclosing, undefined)
  }
}

/** Stands in the place of work, for a ticket that is kept until a Scope closes. */
export class ForScope {
  readonly scope: Scope.Scope

  constructor(scope: Scope.Scope) {
    this.scope = scope
  }
}

/** Stops the enclosing stopwatches for a wait. */
const pauseAround = (frame: Frame | undefined): Array<Frame> | undefined => {
  let paused: Array<Frame> | undefined
  for (frame = firstLive(frame); frame !== undefined; frame = frame.parent) {
    if (!(frame instanceof Call || frame instanceof TicketFrame)) continue
    frame.beginWait(nowOn(frame.clock))
    ;(paused ??= []).push(frame)
  }
  return paused
}

/** A ticket whose work runs in the caller's own fiber. */
class TicketFrame extends Frame {
  private readonly ticket: Ticket
  private hung: Hold | undefined = undefined

  constructor(enclosing: Frame | undefined, caller: AnyFiber, ticket: Ticket) {
    super(enclosing, caller, ticket)
    this.ticket = ticket
    ticket.attach?.(this)
    this.attempt?.stepStarted(false)
  }

  override get isInterrupted(): boolean {
    return this.hung !== undefined
  }

  override interrupt(): void {
    if (!this.isRunning || this.hung !== undefined) return
    this.hung = new Hold(this, "hung", 1)
    // A fiber that has moved on from the ticket's region is doing other work now.
    if (isInside(frameOf(this.caller), this)) isolated((fiber) => fiber.interruptUnsafe(), this.caller)
  }

  close(exit: AnyExit): undefined {
    try {
      settle(this.ticket, exit, this, this.caller)
    } finally {
      this.end()
      this.hung?.release()
    }
  }
}
