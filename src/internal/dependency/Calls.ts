import type * as Cause from "effect/Cause"
import * as Latch from "effect/Latch"
import { type Linked, List } from "../collections/List.ts"
import type { Classifier } from "../compartment/Classifier.ts"
import { Histogram } from "../compartment/Histogram.ts"
import type { Reporter } from "../compartment/Reporter.ts"
import type { Drainable } from "../kernel/drain.ts"
import { firstLive, type Frame, type Resource } from "../kernel/Frame.ts"
import { type Holder, Holders } from "../kernel/Holders.ts"
import { Leftovers } from "../kernel/Leftovers.ts"
import { errorOf, failureOf, outcomeOf } from "../kernel/outcome.ts"
import { type AnyFiber, nowOn } from "../runtime/clock.ts"
import type { AnyExit } from "../runtime/fibers.ts"

export interface Listed extends Omit<Holder, "next">, Linked<Listed> {
  admittedAt: number
  /** Undefined for a call that a bulkhead lists instead. */
  readonly leftovers: Leftovers | undefined
}

/**
 * The calls that one dependency has accepted and that have not ended, in whatever stage they are: queued, running,
 * between attempts or abandoned.
 *
 *     open ── close() ──▶ draining: accepted calls go on ── halt() ──▶ halted: nothing starts
 */
export class Calls implements Drainable, Resource {
  readonly reporter: Reporter
  readonly classifier: Classifier
  /** Of the calls that are listed. */
  readonly leftovers: Leftovers
  /** A bulkhead counts abandoned work, and lists and times the calls, for as long as it is enforced. */
  readonly hasPermits: boolean
  readonly drained: Latch.Latch = Latch.makeUnsafe()
  readonly outcomes: Record<"succeeded" | "answered" | "failed" | "timedOut" | "refused" | "interrupted", number> = {
    succeeded: 0,
    answered: 0,
    failed: 0,
    timedOut: 0,
    refused: 0,
    interrupted: 0
  }
  readonly durations: Histogram = new Histogram()
  private readonly listed = new List<Listed>()
  private state: "open" | "draining" | "halted" = "open"
  private count = 0

  constructor(reporter: Reporter, classifier: Classifier, hasPermits: boolean, stuckAfter: () => number | undefined) {
    this.reporter = reporter
    this.classifier = classifier
    this.hasPermits = hasPermits
    this.leftovers = new Leftovers("Dependency", stuckAfter, reporter)
  }

  get active(): number {
    return this.count
  }

  get holders(): Holders {
    return new Holders(this.listed.first, this.durations, this.leftovers)
  }

  get isHalted(): boolean {
    return this.state === "halted"
  }

  get isDraining(): boolean {
    return this.state === "draining"
  }

  /** While it drains, a call from inside an accepted one, or from its `onLate`, is part of that one. */
  accepts(enclosing: Frame | undefined): boolean {
    if (this.state !== "draining") return this.state === "open"
    let frame = firstLive(enclosing)
    while (frame !== undefined && frame.resource?.reporter !== this.reporter) frame = frame.parent
    return frame !== undefined
  }

  addCall(call: Listed): void {
    this.add()
    if (call.leftovers === undefined) return
    call.admittedAt = nowOn(call.frame!.clock)
    this.listed.push(call)
  }

  releaseCall(call: Listed): void {
    if (call.leftovers !== undefined) {
      this.durations.record(nowOn(call.frame!.clock) - call.admittedAt)
      this.listed.remove(call)
    }
    this.release()
  }

  countOutcome(exit: AnyExit, caller: AnyFiber): void {
    const outcome = outcomeOf(exit)
    const isFault = exit._tag === "Failure" && (outcome === "failed" || outcome === "timedOut")
    if (!isFault) this.outcomes[outcome === "refusedInside" ? "refused" : outcome]++
    else if (this.isAnswer(exit.cause)) this.outcomes.answered++
    else {
      this.outcomes[outcome]++
      this.reporter.noteFailure(errorOf(exit.cause), caller)
    }
  }

  private isAnswer(cause: Cause.Cause<unknown>): boolean {
    const failure = failureOf(cause)
    return failure !== undefined && this.classifier.safeVerdictOn(failure.error) === "answer"
  }

  add(): void {
    this.count++
  }

  release(): void {
    if (--this.count === 0 && this.state !== "open") this.drained.openUnsafe()
  }

  close(): boolean {
    if (this.state === "open") this.state = "draining"
    return this.state === "draining" && this.count > 0
  }

  halt(): void {
    this.state = "halted"
    this.leftovers.stop()
  }
}
