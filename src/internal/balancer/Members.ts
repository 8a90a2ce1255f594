import type * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import type { AnyRejection } from "../compartment/Event.ts"
import type { Reporter } from "../compartment/Reporter.ts"
import { Refusals } from "../kernel/Refusals.ts"
import { refusal } from "../kernel/Ticket.ts"
import { type AnyFiber, nowOn } from "../runtime/clock.ts"
import { balancerRejection, type Reason } from "./BalancerError.ts"
import { Health } from "./Health.ts"
import type { Listener, Member } from "./Member.ts"
import { type Dice, type Pick, picks, type Strategy } from "./pick.ts"

export interface Settings {
  readonly pick?: Strategy | undefined
  readonly slowStart?: number | undefined
}

/** Makes the compartment of a member. */
export type Open = (
  name: string,
  target: unknown,
  health: Health,
  listener: Listener
) => Effect.Effect<Member, unknown>

const DEFAULT_SLOW_START = 10_000

/** The members of one balancer: those that take calls, and those that were removed and still have work. */
export class Members implements Listener {
  readonly refusals: Refusals<Reason>
  readonly pick: Pick
  private readonly settings: Settings
  private readonly open: Open
  private readonly clock: Clock.Clock
  private readonly all = new Map<string, Member>()
  private taking: ReadonlyArray<Member> = []
  private sickCount = 0

  constructor(settings: Settings, open: Open, reporter: Reporter, clock: Clock.Clock) {
    this.settings = settings
    this.pick = picks[settings.pick ?? "least-loaded"]
    this.open = open
    this.clock = clock
    this.refusals = new Refusals(balancerRejection, reporter)
  }

  /** Those that take calls, in the order that they were given. */
  get current(): ReadonlyArray<Member> {
    return this.taking
  }

  get sick(): number {
    return this.sickCount
  }

  get everyone(): Array<Member> {
    return [...this.all.values()]
  }

  /** The member that a new call asks first, if any is fit for it. */
  first(now: number, dice: Dice): Member | undefined {
    const { taking } = this
    // The few that are well would fall under the load of all. Failover is meant to put all the load on one.
    const useAll = this.sickCount * 2 > taking.length && this.settings.pick !== "in-order"
    const accepts = ({ health }: Member) =>
      now >= health.pausedUntil && (useAll || !health.isSick || health.isDueForTrial(now))
    const index = this.pick(taking, accepts, now, dice)
    return index < 0 ? undefined : taking[index]
  }

  refuse(reason: Reason["_tag"], caller: AnyFiber | undefined): AnyRejection {
    return this.refusals.reject(refusal({ _tag: reason }), caller)
  }

  /** Changes all the members or, if one cannot be made, none. Only one may run at a time. */
  set(targets: Readonly<Record<string, unknown>>): Effect.Effect<void, unknown> {
    return Effect.suspend(() => {
      const entries = Object.entries(targets)
      // With nobody to share the traffic with, there is nothing to start slowly.
      const isJoining = entries.some(([name]) => this.all.get(name)?.isRemoved === false)
      const health = () =>
        new Health(this.settings.slowStart ?? DEFAULT_SLOW_START, isJoining ? nowOn(this.clock) : undefined)
      const next: Array<Member> = []
      const find = ([name, target]: [string, unknown]) =>
        Effect.suspend(() => {
          const known = this.all.get(name)
          return known === undefined ? this.open(name, target, health(), this) : Effect.succeed(known)
        }).pipe(Effect.map((member) => {
          // A removed member that is wanted again must not close meanwhile.
          member.active++
          next.push(member)
        }))
      return Effect.forEach(entries, find, { discard: true }).pipe(
        Effect.map(() => this.replace(next, targets, health)),
        Effect.ensuring(Effect.sync(() => {
          for (const member of next) {
            member.isRemoved ||= this.all.get(member.name) !== member
            member.release()
          }
        }))
      )
    })
  }

  onChange(): void {
    this.sickCount = this.taking.filter(({ health }) => health.isSick).length
  }

  onIdle(member: Member): void {
    if (this.all.get(member.name) === member) this.all.delete(member.name)
    member.close()
  }

  private replace(next: ReadonlyArray<Member>, targets: Readonly<Record<string, unknown>>, health: () => Health): void {
    const before = this.taking
    for (const member of before) member.isRemoved = true
    for (const member of next) {
      const target = targets[member.name]
      if (!Equal.equals(member.target, target)) member.health = health()
      member.target = target
      member.isRemoved = false
      this.all.set(member.name, member)
    }
    this.taking = next
    this.onChange()
    for (const member of before) if (member.isRemoved && member.active === 0) this.onIdle(member)
  }
}
