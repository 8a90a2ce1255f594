import type * as Clock from "effect/Clock"
import { BulkheadError } from "../admission/BulkheadError.ts"
import type { AnyRejection } from "../compartment/Event.ts"
import { retryAfterOf } from "../compartment/knownErrors.ts"
import { CircuitBreakerError } from "../policies/breaker/CircuitBreakerError.ts"
import { nowOn } from "../runtime/clock.ts"
import type { Member } from "./Member.ts"
import type { Dice, Pick } from "./pick.ts"

export interface Request {
  readonly member: Member
  readonly mayQueue: boolean
}

/** Refusals that take longer than this came from a queue, and not from asking a store. */
const WAITED_MILLIS = 50

/**
 * Among more members than this, one that was full a moment ago and has ended no call since is not asked again.
 * Asking hundreds would make refusals slow just when the service is overloaded.
 */
const FEW_MEMBERS = 16
const FULL_FOR_MILLIS = 100

const hasNoPermit = (refusal: AnyRejection): boolean =>
  refusal instanceof BulkheadError && refusal.reason._tag === "Full" && refusal.reason.active >= refusal.reason.limit

/** Whether the member might have admitted a call that could wait. */
const mightQueue = (refusal: AnyRejection | undefined): boolean =>
  refusal instanceof BulkheadError
    ? !("queueSize" in refusal.reason) || refusal.reason.queueSize > 0
    : !(refusal instanceof CircuitBreakerError)

/**
 * The order in which one attempt asks the members, until one admits it. It takes a group at a time: first each member
 * for room that is free now, then the queues, shortest first. An attempt that has waited in one queue waits in no other,
 * so a member is asked three times at most.
 */
export class Search {
  private readonly pick: Pick
  private readonly clock: Clock.Clock
  private readonly dice: Dice
  private readonly requests: Iterator<Request, void>
  private readonly refusals = new Map<Member, AnyRejection>()
  private mayWait: boolean
  private soonest: AnyRejection | undefined = undefined

  constructor(
    groups: ReadonlyArray<ReadonlyArray<Member>>,
    pick: Pick,
    mayWait: boolean,
    clock: Clock.Clock,
    dice: Dice
  ) {
    this.pick = pick
    this.mayWait = mayWait
    this.clock = clock
    this.dice = dice
    this.requests = this.plan(groups)
  }

  /** Of the refusals so far, the one that lets the caller come back soonest. */
  get refusal(): AnyRejection | undefined {
    return this.soonest
  }

  next(): Request | undefined {
    return this.requests.next().value ?? undefined
  }

  refused(member: Member, mayQueue: boolean, refusal: AnyRejection): void {
    this.refusals.set(member, refusal)
    if (hasNoPermit(refusal)) member.full = { refusal, active: member.active, at: nowOn(this.clock) }
    const later = this.soonest === undefined ? -1 : retryAfterOf(refusal) - retryAfterOf(this.soonest)
    // Among equals, a queue's refusal says more than that of a member which was only asked for free room.
    if (later < 0 || (later === 0 && mayQueue)) this.soonest = refusal
  }

  private *plan(groups: ReadonlyArray<ReadonlyArray<Member>>): Generator<Request, void> {
    for (const group of groups) {
      const now = nowOn(this.clock)
      const isStillFull = ({ active, full }: Member) =>
        group.length > FEW_MEMBERS && full !== undefined && active >= full.active && now - full.at < FULL_FOR_MILLIS
      yield* this.forFreeRoom(group.filter((member) => !this.refusals.has(member) && !isStillFull(member)))
      if (!this.mayWait || group.length === 0) continue
      const queues = group.filter((member) =>
        isPresent(member) && mightQueue(this.refusals.get(member) ?? member.full?.refusal)
      )
      const since = nowOn(this.clock)
      // With no queue anywhere one member is still asked in earnest, so that the refusal is counted and reported.
      for (const member of queues.length > 0 ? this.shortestFirst(queues) : group.filter(isPresent).slice(0, 1)) {
        yield { member, mayQueue: true }
        const timedOut = this.refusals.get(member)!.reason._tag === "WaitTimeout"
        if (!timedOut && nowOn(this.clock) - since < WAITED_MILLIS) continue
        this.mayWait = false
        yield* this.forFreeRoom(group.filter((other) => other !== member))
        break
      }
    }
  }

  private *forFreeRoom(members: Array<Member>): Generator<Request, void> {
    for (let index; (index = this.pick(members, isPresent, nowOn(this.clock), this.dice)) >= 0;) {
      yield { member: members.splice(index, 1)[0], mayQueue: false }
    }
  }

  /** A member that has stopped answering has a queue that does not move, however short it is. */
  private shortestFirst(members: ReadonlyArray<Member>): Array<Member> {
    const now = nowOn(this.clock)
    const waitAt = ({ health, waiting }: Member) => (waiting + 1) * health.cost(now, health.latency ?? 0)
    return members.toSorted((a, b) => waitAt(a) - waitAt(b))
  }
}

const isPresent = ({ isRemoved }: Member): boolean => !isRemoved
