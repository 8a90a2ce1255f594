import * as Cause from "effect/Cause"
import type * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Formatter from "effect/Formatter"
import * as Latch from "effect/Latch"
import * as Random from "effect/Random"
import type { Classifier, Verdict } from "../../compartment/Classifier.ts"
import type { Reporter } from "../../compartment/Reporter.ts"
import type { Claim } from "../../kernel/Claim.ts"
import { ownTimeLeft } from "../../kernel/deadline.ts"
import type { Drainable } from "../../kernel/drain.ts"
import { type Frame, isNoWait } from "../../kernel/Frame.ts"
import type { Guarding } from "../../kernel/GuardRunner.ts"
import { type Info, infoOf } from "../../kernel/info.ts"
import { failureOf, type Outcome } from "../../kernel/outcome.ts"
import { Refusals } from "../../kernel/Refusals.ts"
import { type Decision, type Refusal, refusal, type Ticket } from "../../kernel/Ticket.ts"
import { type AnyFiber, clockOf, nowOn } from "../../runtime/clock.ts"
import { type AnyExit, whenOpen } from "../../runtime/fibers.ts"
import { COMMON_REASONS, GuardError, type Reason } from "./GuardError.ts"

export interface Arrival extends Info {
  /** Monotonic milliseconds, on the caller's clock. */
  readonly now: number
  /** Milliseconds that this guard has had the call wait so far. */
  readonly waited: number
  /** From 0 to below 1. It follows `Random.withSeed`. */
  random(): number
}

export interface Ending {
  /** `"none"` is a call that its caller cancelled, or that a policy inside refused. A timeout or defect is a `"failure"`. */
  readonly verdict: "success" | Verdict | "none"
  /** Milliseconds that the work ran for, without its waits for admission. For a Stream, until its first element. */
  readonly latency: number
  readonly now: number
}

export interface UserTicket {
  /** Called once, as soon as the call has its outcome. */
  readonly settle?: ((ending: Ending) => void) | undefined
  /** Called once, when the work has really ended, as a bulkhead's permit comes back. */
  readonly release?: (() => void) | undefined
}

export type UserDecision<R extends string = never> =
  | { readonly _tag: "Admit"; readonly ticket: UserTicket | undefined }
  | { readonly _tag: "Wait"; readonly until: Duration.Input | Effect.Effect<unknown> }
  | { readonly _tag: "Refuse"; readonly reason: R; readonly retryAfter: Duration.Input | undefined }

export interface Decider<R extends string = string, Options = never> {
  /** Runs for each call, and again after each wait. It must not block. */
  readonly decide: (call: Arrival) => UserDecision<R>
  /** Takes options that change while it runs. Without it `make` runs again, and the guard's state starts afresh. */
  readonly update?: ((options: Options) => void) | undefined
  /** Read for the metrics, the status and `stats`. `now` is on the same clock as a call's. */
  readonly gauges?: Readonly<Record<string, (now: number) => number>> | undefined
  /** What is wrong now, in words. Any makes the compartment degraded. */
  readonly problems?: ((now: number) => ReadonlyArray<string>) | undefined
}

const MAX_WAITING = 10_000

const FREE: Ticket = { _tag: "Admit", needs: "nothing" }

/** A user's own guard, on the same runner as the built-in ones. */
export class UserGuard implements Guarding<Reason>, Drainable {
  readonly name: string
  readonly refusals: Refusals<Reason>
  /** Opens when it closes. The work that it let through is not its to wait for. */
  readonly drained: Latch.Latch = Latch.makeUnsafe()
  private readonly kind: string
  private readonly explanations: Readonly<Record<string, string>>
  private readonly reporter: Reporter
  private readonly classifier: Classifier
  /** The latest caller's clock, which is also the one to read gauges by. */
  private clock: Clock.Clock
  private current: Decider
  /** Opens when its waiters have to be asked again: it has closed, or its options have changed. */
  private news = Latch.makeUnsafe()
  private missedUpdate = false
  private admissions = 0
  private waiters = 0
  private isClosed = false
  private hasThrown = false

  constructor(
    kind: string,
    reasons: Readonly<Record<string, string>>,
    decider: Decider,
    reporter: Reporter,
    classifier: Classifier,
    clock: Clock.Clock
  ) {
    this.clock = clock
    this.kind = kind
    this.name = reporter.name
    this.explanations = { ...COMMON_REASONS, ...reasons }
    const fields = { _tag: "GuardError", guard: kind }
    this.refusals = new Refusals({ class: GuardError, reasons: Object.keys(this.explanations), fields }, reporter)
    this.current = decider
    this.reporter = reporter
    this.classifier = classifier
  }

  get decider(): Decider {
    return this.current
  }

  get isOutdated(): boolean {
    return this.missedUpdate
  }

  get admitted(): number {
    return this.admissions
  }

  get waiting(): number {
    return this.waiters
  }

  get now(): number {
    return nowOn(this.clock)
  }

  decide(caller: AnyFiber, enclosing: Frame | undefined, claim: Claim, since?: number): Decision<Reason> {
    if (this.isClosed) return this.refuse("Closed")
    this.clock = clockOf(caller)
    const { now } = this
    const random = (): number => caller.getRef(Random.Random).nextDoubleUnsafe()
    const decision = this.decider.decide({
      ...infoOf(caller, enclosing, claim),
      now,
      waited: now - (since ?? now),
      random
    })
    if (decision?._tag === "Refuse" && Object.hasOwn(this.explanations, decision.reason)) {
      return this.refuse(decision.reason, decision.retryAfter)
    }
    if (decision?._tag === "Admit") {
      this.admissions++
      return decision.ticket === undefined ? FREE : this.ticketFor(decision.ticket, now)
    }
    if (decision?._tag !== "Wait") {
      throw new Cause.IllegalArgumentError(
        `Guard ${JSON.stringify(this.kind)}: expected admit, wait, or refuse with one of its reasons, got ${
          Formatter.format(decision)
        }`
      )
    }
    const { until } = decision
    const millis = Effect.isEffect(until) ? undefined : Duration.toMillis(Duration.fromInputUnsafe(until))
    const tooLong = millis !== undefined && millis >= ownTimeLeft(enclosing, caller)
    if (tooLong || this.waiters >= MAX_WAITING || isNoWait(enclosing, caller)) return this.refuse("CannotWait", millis)
    this.waiters++
    return {
      _tag: "Wait",
      until: Effect.raceFirst(Effect.isEffect(until) ? until : Effect.sleep(until), whenOpen(this.news)),
      next: () => (this.waiters--, this.decide(caller, enclosing, claim, since ?? now)),
      cancel: () => this.waiters--
    }
  }

  refuse(reason: string, retryAfter?: Duration.Input): Refusal<Reason> {
    const wait = retryAfter === undefined ? undefined : Duration.fromInputUnsafe(retryAfter)
    return refusal({ _tag: reason, explanation: this.explanations[reason] }, wait)
  }

  /** Has `decider` decide from now on, for the calls that wait too. Those that run still report to their own tickets. */
  follow(decider: Decider): void {
    const { news } = this
    this.current = decider
    this.missedUpdate = false
    this.news = Latch.makeUnsafe()
    news.openUnsafe()
  }

  failToUpdate(cause: Cause.Cause<unknown>): void {
    this.missedUpdate = true
    const subject = `Guard ${JSON.stringify(this.kind)} of ${JSON.stringify(this.name)}`
    this.reporter.log(Effect.logError(`${subject} failed to take its new options`, cause))
  }

  close(): boolean {
    this.isClosed = true
    this.drained.openUnsafe()
    this.news.openUnsafe()
    return false
  }

  halt(): void {}

  /** Runs a function of the user's where a throw would harm other calls or a scrape. The first is logged. */
  safely<A>(run: () => A): A | undefined {
    try {
      return run()
    } catch (defect) {
      if (!this.hasThrown) {
        this.reporter.log(
          Effect.logError(`Guard ${JSON.stringify(this.kind)} of ${JSON.stringify(this.name)} threw`, defect)
        )
      }
      this.hasThrown = true
      return undefined
    }
  }

  private ticketFor(ticket: UserTicket, since: number): Ticket {
    return {
      _tag: "Admit",
      needs: ticket.release === undefined ? "stopwatch" : "fiber",
      admittedAt: since,
      settle: (outcome, exit, frame) => {
        const now = nowOn(frame!.clock)
        const ending = { verdict: this.verdictOn(outcome, exit), latency: frame!.workTime(since, now), now }
        this.safely(() => ticket.settle?.(ending))
      },
      release: () => this.safely(() => ticket.release?.())
    }
  }

  private verdictOn(outcome: Outcome, exit: AnyExit | undefined): Ending["verdict"] {
    if (outcome === "succeeded") return "success"
    if (outcome === "interrupted" || outcome === "refusedInside") return "none"
    const failure = exit?._tag === "Failure" ? failureOf(exit.cause) : undefined
    return failure === undefined ? "failure" : this.classifier.safeVerdictOn(failure.error)
  }
}
