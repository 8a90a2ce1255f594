import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import type { Tagged } from "../compartment/rejection.ts"
import { type AnyFiber, clockOf, nowOn } from "../runtime/clock.ts"
import { type AnyEffect, type AnyExit, isolated, type Restore, setContext } from "../runtime/fibers.ts"
import { Call } from "./Call.ts"
import { type ClaimInput, overlay } from "./Claim.ts"
import { claimFor, CurrentFrame, firstLive, Frame, frameOf, isInside, isNoWait } from "./Frame.ts"
import { Hold } from "./Hold.ts"
import { outcomeOf } from "./outcome.ts"
import { asPolicy, invalid, wrapWith } from "./policy.ts"
import type { Refusals } from "./Refusals.ts"
import { enter, type Stage, Staged } from "./Step.ts"
import type { Decision, Guard, Ticket, Wait } from "./Ticket.ts"

/** Puts a ticket to use. It runs inside the mask, so it must arrange for the ticket's end before it restores. */
type Use<In> = (ticket: Ticket, input: In, fiber: AnyFiber, enclosing: Frame | undefined, restore: Restore) => AnyEffect

/** A guard, with what turns its refusals into errors. */
export interface Guarding<Reason extends Tagged> extends Guard<Reason> {
  readonly name: string
  readonly refusals: Refusals<Reason>
  readonly givesPermits?: boolean
}

/** Carries out a guard's decisions, for an Effect or for a Scope. */
export class GuardRunner<Reason extends Tagged> implements Stage {
  private readonly guard: Guarding<Reason>
  private readonly claim: ClaimInput | undefined
  /** For the latest ticket from `pass`, which serves many calls. */
  private watching: ReturnType<typeof watching> | undefined = undefined

  constructor(guard: Guarding<Reason>, claim?: ClaimInput) {
    this.guard = guard
    this.claim = claim
  }

  enter(work: AnyEffect, fiber: AnyFiber, enclosing: Frame | undefined): AnyEffect {
    const ticket = this.guard.pass?.(fiber, claimFor(enclosing, this.guard.name))
    if (ticket === undefined) return this.acquire(work, fiber, enclosing, runWork)
    if (!(work instanceof Staged && work.stage instanceof GuardRunner && work.stage.guard.givesPermits === true)) {
      return watch(ticket, enter(work, fiber, enclosing), enclosing)
    }
    // A call that a bulkhead never starts says nothing to the ticket, so a long queue need not keep a handler for each.
    if (this.watching?.ticket !== ticket) this.watching = watching(ticket)
    return work.stage.acquire(work.work, fiber, enclosing, this.watching.use)
  }

  /** Takes a ticket until the Scope closes. */
  get scoped(): AnyEffect {
    return Scope.Scope.use((scope) => Effect.withFiber((fiber) => this.acquire(scope, fiber, frameOf(fiber), bind)))
  }

  private acquire<In>(input: In, fiber: AnyFiber, enclosing: Frame | undefined, use: Use<In>): AnyEffect {
    return Effect.uninterruptibleMask((restore) => {
      const claim = claimFor(enclosing, this.guard.name)
      const decision = this.guard.decide(
        fiber,
        enclosing,
        this.claim === undefined ? claim : overlay(claim, this.claim)
      )
      return this.follow(decision, input, fiber, enclosing, use, restore)
    })
  }

  private follow<In>(
    decision: Decision<Reason>,
    input: In,
    fiber: AnyFiber,
    enclosing: Frame | undefined,
    use: Use<In>,
    restore: Restore
  ): AnyEffect {
    switch (decision._tag) {
      case "Admit":
        return use(decision, input, fiber, enclosing, restore)
      case "Refuse":
        return Exit.fail(this.guard.refusals.reject(decision, isNoWait(enclosing, fiber) ? undefined : fiber))
      case "Wait":
        return this.wait(decision, input, fiber, enclosing, use, restore)
    }
  }

  /** Waits with the enclosing stopwatches paused. */
  private wait<In>(
    decision: Wait<Reason>,
    input: In,
    fiber: AnyFiber,
    enclosing: Frame | undefined,
    use: Use<In>,
    restore: Restore
  ): AnyEffect {
    const paused = pauseAround(enclosing)
    return Effect.matchCauseEffect(restore(decision.until), {
      onSuccess: () => {
        resume(paused)
        return this.follow(decision.next(), input, fiber, enclosing, use, restore)
      },
      onFailure: (cause) => {
        resume(paused)
        decision.cancel?.()
        return Effect.failCause(cause)
      }
    })
  }
}

const pauseAround = (frame: Frame | undefined): Array<Frame> | undefined => {
  let paused: Array<Frame> | undefined
  for (frame = firstLive(frame); frame !== undefined; frame = frame.parent) {
    if (!(frame instanceof Call || frame instanceof TicketFrame)) continue
    frame.beginWait(nowOn(frame.clock))
    ;(paused ??= []).push(frame)
  }
  return paused
}

const resume = (paused: Array<Frame> | undefined): void => paused?.forEach((frame) => frame.endWait(nowOn(frame.clock)))

const settle = (ticket: Ticket, exit: AnyExit, frame: Frame | undefined): undefined => {
  frame?.attempt?.stepEnded(false, exit)
  ticket.settle?.(outcomeOf(exit), exit, frame, undefined)
}

/** Runs work under a ticket that needs no frame. */
const watch = (ticket: Ticket, work: AnyEffect, enclosing: Frame | undefined): AnyEffect => {
  enclosing?.attempt?.stepStarted(false)
  return Effect.onExitPrimitive(work, (exit) => settle(ticket, exit, enclosing))
}

const runWork: Use<AnyEffect> = (ticket, work, fiber, enclosing, restore) => {
  if (ticket.needs === "fiber") {
    const limit = work instanceof Staged ? work.stage.timeLimit : undefined
    const inner = limit === undefined ? work : (work as unknown as Staged).work
    return new Call(enclosing, fiber, ticket, limit).run(inner, ticket.admittedAt ?? nowOn(clockOf(fiber)), restore)
  }
  const frame = ticket.needs === "nothing" ? undefined : new TicketFrame(enclosing, fiber, ticket)
  const inner = restore(Effect.suspend(() => enter(work, fiber, frame ?? enclosing)))
  return frame === undefined
    ? watch(ticket, inner, enclosing)
    : Effect.onExitPrimitive(inner, (exit) => frame.close(exit))
}

/** Uses a permit, and settles `ticket` too. The attempt hears of the call through the permit. */
const watching = (ticket: Ticket): { readonly ticket: Ticket; readonly use: Use<AnyEffect> } => ({
  ticket,
  use: (permit, work, fiber, enclosing, restore) =>
    Effect.onExitPrimitive(runWork(permit, work, fiber, enclosing, restore), (exit) => {
      ticket.settle?.(outcomeOf(exit), exit, enclosing, undefined)
      return undefined
    })
})

const bind: Use<Scope.Scope> = (ticket, scope, fiber, enclosing) => {
  const frame = new TicketFrame(enclosing, fiber, ticket)
  setContext(fiber, CurrentFrame.add(fiber, frame))
  return Scope.addFinalizerExit(scope, (exit) => Effect.sync(() => frame.close(exit)))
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
      settle(this.ticket, exit, this)
    } finally {
      this.end()
      this.hung?.release()
    }
  }
}

/** A guard as a policy, with its forms for Scopes and Streams. A claim that was found invalid makes each a defect. */
export const guardPolicy = <P, Reason extends Tagged>(
  guard: Guarding<Reason>,
  members?: object,
  claim?: ClaimInput | Error
): P => {
  if (claim instanceof Error) return asPolicy<P>(invalid(claim), { scoped: Effect.die(claim) } as never)
  const runner = new GuardRunner(guard, claim)
  const policy = asPolicy<P & { scoped: AnyEffect }>(wrapWith(runner), members as never)
  policy.scoped = runner.scoped
  return policy
}
