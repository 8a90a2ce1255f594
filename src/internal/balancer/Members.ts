import type * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import type { AnyRejection } from "../compartment/Event.ts"
import type { Reporter } from "../compartment/Reporter.ts"
import { Refusals } from "../kernel/Refusals.ts"
import { refusal } from "../kernel/Ticket.ts"
import { type AnyFiber, nowOn } from "../runtime/clock.ts"
import { balancerRejection, type Reason } from "./BalancerError.ts"
import { closeCircuits, whileOpen } from "./circuits.ts"
import { Health } from "./Health.ts"
import type { Listener, Member } from "./Member.ts"
import type { Settings } from "./options.ts"
import { type Dice, type Pick, picks } from "./pick.ts"

/** Makes the compartment of a member. */
export type Open = (
  name: string,
  target: unknown,
  health: Health,
  listener: Listener
) => Effect.Effect<Member, unknown>

/** Runs an Effect in the background, in place of the last one of that name. */
export type Fork = (name: string, effect: Effect.Effect<void>) => unknown

/** The members of one balancer: those that take calls, and removed ones that still have work or an open circuit. */
export class Members implements Listener {
  readonly name: string
  readonly refusals: Refusals<Reason>
  settings: Settings
  private readonly open: Open
  private readonly fork: Fork
  private readonly clock: Clock.Clock
  private readonly all = new Map<string, Member>()
  private taking: ReadonlyArray<Member> = []
  private sickCount = 0

  constructor(settings: Settings, open: Open, fork: Fork, reporter: Reporter, clock: Clock.Clock) {
    this.name = reporter.name
    this.settings = settings
    this.open = open
    this.fork = fork
    this.clock = clock
    this.refusals = new Refusals(balancerRejection, reporter)
  }

  /** Those that take calls, in the order that they were given. */
  get current(): ReadonlyArray<Member> {
    return this.taking
  }

  get pick(): Pick {
    return picks[this.settings.pick]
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

  /** Changes all the members or, if one cannot be made, none. Only one change may run at a time. */
  set(targets: Readonly<Record<string, unknown>>): Effect.Effect<void, unknown> {
    return Effect.suspend(() => {
      const next: Array<Member> = []
      const moved: Array<Member> = []
      // A removed member that is wanted again must not close meanwhile.
      const keep = (member: Member): void => {
        member.active++
        next.push(member)
      }
      const find = ([name, target]: [string, unknown]) => {
        const known = this.all.get(name)
        if (known === undefined) return Effect.map(this.open(name, target, this.newHealth(false), this), keep)
        keep(known)
        if (Equal.equals(known.target, target)) return Effect.void
        moved.push(known)
        return known.refit(target)
      }
      return Effect.forEach(Object.entries(targets), find, { discard: true }).pipe(
        Effect.map(() => this.replace(next, targets)),
        Effect.andThen(Effect.forEach(moved, closeCircuits, { discard: true })),
        Effect.ensuring(Effect.sync(() => next.forEach((member) => member.release())))
      )
    })
  }

  onChange(): void {
    this.sickCount = this.taking.filter(({ health }) => health.isSick).length
  }

  onIdle(member: Member): void {
    const closeIfIdle = (): void => {
      if (!member.isRemoved || member.active > 0) return
      if (this.all.get(member.name) === member) this.all.delete(member.name)
      member.close()
    }
    this.fork(member.name, Effect.map(whileOpen(member), closeIfIdle))
  }

  private newHealth(startsSlowly: boolean): Health {
    return new Health(() => this.settings.slowStart, startsSlowly ? nowOn(this.clock) : undefined)
  }

  private replace(next: ReadonlyArray<Member>, targets: Readonly<Record<string, unknown>>): void {
    const before = this.taking
    const stays = (member: Member) => !member.isRemoved && Equal.equals(member.target, targets[member.name])
    // With nobody to share the traffic with, there is nothing to start slowly.
    const startsSlowly = next.some(stays)
    for (const member of next) {
      if (!stays(member)) member.health = this.newHealth(startsSlowly)
      member.target = targets[member.name]
      this.all.set(member.name, member)
    }
    for (const member of before) member.isRemoved = true
    for (const member of next) member.isRemoved = false
    this.taking = next
    this.onChange()
    for (const member of before) if (member.isRemoved && member.active === 0) this.onIdle(member)
  }
}
