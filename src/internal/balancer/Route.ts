import type * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Random from "effect/Random"
import type { AnyRejection } from "../compartment/Event.ts"
import { isRejection } from "../compartment/rejection.ts"
import { refusedAfterEffect } from "../dependency/DependencyCall.ts"
import { isOverdue } from "../kernel/deadline.ts"
import { type Frame, isNoWait } from "../kernel/Frame.ts"
import { failureOf } from "../kernel/outcome.ts"
import type { Wrap } from "../kernel/policy.ts"
import { Step } from "../kernel/Step.ts"
import { type Detour, offerDetour } from "../policies/retry/detour.ts"
import { type AnyFiber, clockOf, EPSILON, nowOn } from "../runtime/clock.ts"
import type { AnyEffect } from "../runtime/fibers.ts"
import { catchFromHere } from "../runtime/handlers.ts"
import type { Member } from "./Member.ts"
import type { Members } from "./Members.ts"
import { Search } from "./Search.ts"
import { Visit, type Work } from "./Visit.ts"

/** The attempts of one call. Each run of it is one attempt, which goes to a member that the others have not used. */
export class Route extends Step implements Detour {
  private readonly members: Members
  private readonly policyOf: (member: Member) => Wrap
  private readonly work: Work
  /** Oldest first. Those that a member refused are dropped. */
  private readonly visits: Array<Visit> = []
  /** For each member that asked this call to wait: until when. */
  private notBefore: Map<Member, number> | undefined = undefined

  constructor(members: Members, policyOf: (member: Member) => Wrap, work: Work) {
    super()
    this.members = members
    this.policyOf = policyOf
    this.work = work
  }

  run(fiber: AnyFiber, frame: Frame | undefined): AnyEffect {
    const now = nowOn(clockOf(fiber))
    const first = this.visits.length === 0 ? this.members.first(now, fiber.getRef(Random.Random)) : undefined
    return first === undefined
      ? this.next(this.search(fiber, frame), fiber, frame)
      : this.ask(first, false, undefined, fiber, frame)
  }

  waitFor(asked: number, longest: number, now: number): number {
    // The error says that the fault is further down, where every replica would meet it. A standby exists to avoid it.
    if (asked === Infinity && this.members.settings.pick !== "in-order") return asked
    const { current } = this.members
    const soonest = (members: ReadonlyArray<Member>) =>
      members.reduce((least, member) => Math.min(least, Math.max(0, this.readyAt(member) - now)), asked)
    const wait = soonest(current.filter(({ health }) => !health.isSick))
    // A sick member is a worse bet than a short wait, and a better one than giving up.
    return wait <= longest ? wait : soonest(current)
  }

  private readyAt(member: Member): number {
    return Math.max(member.health.pausedUntil, this.notBefore?.get(member) ?? -Infinity)
  }

  private search(fiber: AnyFiber, frame: Frame | undefined, lostMember = false): Search {
    const { members, visits } = this
    const clock = clockOf(fiber)
    const now = nowOn(clock)
    const used = new Set(visits.map(({ member }) => member))
    const fresh = members.current.filter((member) => !used.has(member))
    // A hedge beside an attempt at the same member would be slow for the same reason, unless there is no other.
    const isFree = (member: Member) =>
      members.current.length === 1 || !visits.some((visit) => visit.member === member && visit.isRunning)
    const again = members.current.filter((member) =>
      used.has(member) && isFree(member) && now >= (this.notBefore?.get(member) ?? now) - EPSILON
    )
    const last = visits.at(-1)?.member
    const isWell = ({ health }: Member) => health.isWell(now)
    const isPaused = ({ health }: Member) => now < health.pausedUntil - EPSILON
    return new Search(
      [
        fresh.filter(isWell),
        fresh.filter((member) => !isWell(member) && !isPaused(member)),
        again.filter((member) => member !== last),
        again.filter((member) => member === last),
        fresh.filter(isPaused),
        // A call whose member was removed has no refusal to give its caller, so any member is better than none.
        lostMember ? members.current.filter((member) => used.has(member) && !again.includes(member)) : []
      ],
      members.pick,
      !isNoWait(frame, fiber),
      clock,
      fiber.getRef(Random.Random)
    )
  }

  private next(search: Search, fiber: AnyFiber, frame: Frame | undefined): AnyEffect {
    const next = search.refusal !== undefined && isOverdue(frame, fiber) ? undefined : search.next()
    if (next !== undefined) return this.ask(next.member, next.mayQueue, search, fiber, frame)
    return Effect.fail(search.refusal ?? this.members.refuse("NoMembers", this.visits.length === 0 ? fiber : undefined))
  }

  private ask(
    member: Member,
    mayQueue: boolean,
    search: Search | undefined,
    fiber: AnyFiber,
    frame: Frame | undefined
  ): AnyEffect {
    const visit = new Visit(member, mayQueue, frame, fiber)
    this.visits.push(visit)
    catchFromHere(fiber, (cause) => {
      const error = failureOf(cause)?.error
      if (!isRejection(error)) return this.failed(visit, cause)
      if (visit.hasStarted) return this.refusedInside(visit, error as AnyRejection, cause)
      this.visits.splice(this.visits.indexOf(visit), 1)
      // The search so far knows none of the members that took this one's place.
      if (visit.cameTooLate || member.isRemoved) return this.next(this.search(fiber, frame, true), fiber, frame)
      search ??= this.search(fiber, frame)
      search.refused(member, mayQueue, error as AnyRejection)
      return this.next(search, fiber, frame)
    })
    return visit.run(this.policyOf(member), this.work)
  }

  /** The rejections of all the members have one type, so none of them may pass for this call's own. */
  private refusedInside(visit: Visit, error: AnyRejection, cause: Cause.Cause<unknown>): AnyEffect {
    const { name } = this.members
    return visit.hasHadEffect && error.compartment.startsWith(`${name}/`)
      ? refusedAfterEffect(name, error)
      : Effect.failCause(cause)
  }

  private failed({ call, clock, member, retryAfter }: Visit, cause: Cause.Cause<unknown>): AnyEffect {
    if (retryAfter > 0) {
      ;(this.notBefore ??= new Map()).set(member, nowOn(clock) + retryAfter)
      offerDetour(call!, this)
    }
    return Effect.failCause(cause)
  }
}
