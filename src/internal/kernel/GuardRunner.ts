import * as Effect from "effect/Effect"
import * as Scope from "effect/Scope"
import type { Tagged } from "../compartment/rejection.ts"
import type { AnyFiber } from "../runtime/clock.ts"
import type { AnyEffect } from "../runtime/fibers.ts"
import { onExitFromHere } from "../runtime/handlers.ts"
import { type ClaimInput, overlay } from "./Claim.ts"
import { claimFor, type Frame, frameOf } from "./Frame.ts"
import { ForScope, GuardedCall, refuse, settle } from "./GuardedCall.ts"
import { asPolicy, invalid, wrapWith } from "./policy.ts"
import type { Refusals } from "./Refusals.ts"
import { enter, type Stage, Staged } from "./Step.ts"
import type { Guard, Ticket } from "./Ticket.ts"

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

  constructor(guard: Guarding<Reason>, claim?: ClaimInput) {
    this.guard = guard
    this.claim = claim
  }

  enter(work: AnyEffect, fiber: AnyFiber, enclosing: Frame | undefined): AnyEffect {
    const ticket = this.guard.pass?.(fiber, claimFor(enclosing, this.guard.name))
    if (ticket === undefined) return this.acquire(work, fiber, enclosing, undefined)
    if (work instanceof Staged && work.stage instanceof GuardRunner && work.stage.guard.givesPermits === true) {
      // A call that a bulkhead never starts says nothing to the ticket, so the two share one exit handler.
      return work.stage.acquire(work.work, fiber, enclosing, ticket)
    }
    enclosing?.attempt?.stepStarted(false)
    onExitFromHere(fiber, (exit) => settle(ticket, exit, enclosing, fiber))
    return enter(work, fiber, enclosing)
  }

  /** Takes a ticket until the Scope closes. */
  get scoped(): AnyEffect {
    return Scope.Scope.use((scope) =>
      Effect.withFiber((fiber) => this.acquire(new ForScope(scope), fiber, frameOf(fiber), undefined))
    )
  }

  private acquire(
    use: AnyEffect | ForScope,
    fiber: AnyFiber,
    enclosing: Frame | undefined,
    outer: Ticket | undefined
  ): AnyEffect {
    const { guard } = this
    const claim = claimFor(enclosing, guard.name)
    const decision = guard.decide(fiber, enclosing, this.claim === undefined ? claim : overlay(claim, this.claim))
    if (decision._tag === "Refuse") return refuse(guard.refusals, decision, fiber, enclosing)
    return new GuardedCall(guard.refusals, use, fiber, enclosing, outer).run(decision)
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
