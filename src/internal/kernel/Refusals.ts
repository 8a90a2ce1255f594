import type { AnyRejection } from "../compartment/Event.ts"
import type { Tagged } from "../compartment/rejection.ts"
import { annotate, InShadow, type Reporter } from "../compartment/Reporter.ts"
import { counter, type Series } from "../compartment/series.ts"
import type { AnyFiber } from "../runtime/clock.ts"
import { spanOf } from "../runtime/fibers.ts"
import { noteSpent } from "./Spent.ts"
import type { Refusal } from "./Ticket.ts"

/** The error that a guard's refusals become. */
export interface RejectionType<Reason extends Tagged> {
  readonly class: { readonly prototype: AnyRejection }
  readonly reasons: ReadonlyArray<Reason["_tag"]>
  /** The error's `_tag`, and any other fields that are the same for every refusal. */
  readonly fields: Tagged
  /** Whether another process would refuse too, so that the caller's own callers should not retry. */
  isFinal?(reason: Reason): boolean
}

/** Turns a guard's refusals into errors, and counts and reports them. */
export class Refusals<Reason extends Tagged> {
  private readonly counts: Record<string, number>
  private readonly type: RejectionType<Reason>
  private readonly reporter: Reporter

  constructor(type: RejectionType<Reason>, reporter: Reporter) {
    this.counts = Object.fromEntries(type.reasons.map((tag) => [tag, 0]))
    this.type = type
    this.reporter = reporter
  }

  get byReason(): Record<Reason["_tag"], number> {
    return { ...this.counts } as Record<Reason["_tag"], number>
  }

  get total(): number {
    return Object.values(this.counts).reduce((sum, count) => sum + count, 0)
  }

  /** One counter for each reason. */
  static series<T extends { readonly refusals: Refusals<Tagged> }>(
    name: string,
    description: string,
    reasons: ReadonlyArray<string>,
    attributes?: Readonly<Record<string, string>>
  ): Array<Series<T>> {
    return reasons.map((reason) =>
      counter(name, description, (source: T) => source.refusals.counts[reason], { ...attributes, reason })
    )
  }

  /** `caller` is undefined when nobody was turned away, as for a hedge that found no free permit and is not sent. */
  reject({ reason, retryAfter }: Refusal<Reason>, caller: AnyFiber | undefined): AnyRejection {
    const { reporter, type } = this
    // The constructor would validate and capture a stack: thirty times the cost, paid just when the service is overloaded.
    const error = Object.assign(Object.create(type.class.prototype), type.fields)
    error.compartment = reporter.name
    error.reason = reason
    if (retryAfter !== undefined) error.retryAfter = retryAfter
    if (caller === undefined || (reporter.mode !== "enforce" && caller.getRef(InShadow))) return error
    this.counts[reason._tag]++
    if (type.isFinal?.(reason) === true) noteSpent(caller)
    reporter.emit({ _tag: "Rejected", compartment: reporter.name, error })
    if (spanOf(caller) === undefined || reporter.isSilent) return error
    annotate(caller, "rejection.compartment", reporter.name)
    annotate(caller, "rejection.reason", reason._tag)
    return error
  }
}
