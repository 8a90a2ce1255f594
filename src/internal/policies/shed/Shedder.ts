import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type { Reporter } from "../../compartment/Reporter.ts"
import { type Claim, PRIORITIES } from "../../kernel/Claim.ts"
import { isOverdue } from "../../kernel/deadline.ts"
import type { Drainable } from "../../kernel/drain.ts"
import { type Frame, isNoWait } from "../../kernel/Frame.ts"
import type { Guarding } from "../../kernel/GuardRunner.ts"
import { Refusals } from "../../kernel/Refusals.ts"
import { type Decision, refusal, type Ticket, type Wait } from "../../kernel/Ticket.ts"
import type { AnyFiber } from "../../runtime/clock.ts"
import { isolated } from "../../runtime/fibers.ts"
import type { Intake } from "./Intake.ts"
import { intakeOf } from "./loops.ts"
import { overloadRejection, type Reason } from "./OverloadError.ts"
import { hasPass, outsideFibers, Pass } from "./Pass.ts"
import type { Waiter } from "./ReadyQueue.ts"

/** For a call inside a request that has been admitted. To refuse it would waste the work done so far. */
const NESTED: Ticket = { _tag: "Admit", needs: "nothing" }

const overloaded = ({ rank }: Claim) => refusal<Reason>({ _tag: "Overloaded", priority: PRIORITIES[rank] })

/** One name's door to the event loop's `Intake`, with its own counts. */
export class Shedder implements Guarding<Reason>, Drainable {
  readonly name: string
  readonly refusals: Refusals<Reason>
  /** It has no work of its own to wait for. */
  readonly drained: Latch.Latch = Latch.makeUnsafe(true)
  /** That of its latest call. */
  intake: Intake | undefined = undefined
  waiting = 0
  admitted = 0
  private isClosed = false

  constructor(reporter: Reporter) {
    this.name = reporter.name
    this.refusals = new Refusals(overloadRejection, reporter)
  }

  decide(caller: AnyFiber, enclosing: Frame | undefined, claim: Claim): Decision<Reason> {
    if (this.isClosed) return refusal({ _tag: "Closed" })
    if (hasPass(enclosing) || outsideFibers.hasPass()) return NESTED
    const intake = intakeOf(caller)
    if (intake === undefined) return this.admit(undefined)
    this.intake = intake
    if (isNoWait(enclosing, caller)) return intake.isShedding ? overloaded(claim) : this.admit(undefined)
    switch (intake.arrive(claim)) {
      case "start":
        return this.admit(intake)
      case "refuse":
        return overloaded(claim)
      case "wait":
        return this.wait(intake, new Sleeper(claim), caller, enclosing)
    }
  }

  close(): boolean {
    return false
  }

  halt(): void {
    this.isClosed = true
  }

  private wait(intake: Intake, sleeper: Sleeper, caller: AnyFiber, enclosing: Frame | undefined): Wait<Reason> {
    intake.enqueue(sleeper)
    this.waiting++
    const cancel = (): void => {
      this.waiting--
      intake.leave(sleeper)
      if (sleeper.starts === true) intake.ended()
    }
    const next = (): Decision<Reason> => {
      if (sleeper.starts === true && !this.isClosed && !isOverdue(enclosing, caller)) {
        this.waiting--
        return this.admit(intake)
      }
      cancel()
      if (this.isClosed) return refusal({ _tag: "Closed" })
      return sleeper.starts === true ? refusal({ _tag: "DeadlinePassed" }) : overloaded(sleeper.sender)
    }
    return { _tag: "Wait", until: sleeper.answered, next, cancel }
  }

  private admit(intake: Intake | undefined): Ticket {
    this.admitted++
    return new Pass(intake)
  }
}

/** A fiber's place in the ready queue. */
class Sleeper implements Waiter {
  readonly sender: Claim
  since = 0
  level = -1
  previous: Waiter | undefined = undefined
  next: Waiter | undefined = undefined
  /** Undefined until it has its answer. */
  starts: boolean | undefined = undefined
  private resume: ((effect: Effect.Effect<void>) => void) | undefined = undefined

  constructor(sender: Claim) {
    this.sender = sender
  }

  get answered(): Effect.Effect<void> {
    return Effect.callback((resume) => {
      if (this.starts === undefined) this.resume = resume
      else resume(Effect.void)
    })
  }

  answer(starts: boolean): void {
    this.starts = starts
    if (this.resume !== undefined) isolated(this.resume, Effect.void)
  }
}
