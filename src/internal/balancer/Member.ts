import type * as Effect from "effect/Effect"
import type { AnyRejection } from "../compartment/Event.ts"
import type { LiveService } from "../dependency/start.ts"
import type { Resource } from "../kernel/Frame.ts"
import type { Health } from "./Health.ts"

/** What a member tells the set that it belongs to. */
export interface Listener {
  /** It has fallen sick, or has recovered. */
  onChange(): void
  onIdle(member: Member): void
  refuse(reason: "NoMembers", caller: undefined): AnyRejection
}

/** A member's policies, which last as long as its name does. */
export interface Compartment {
  readonly name: string
  readonly service: LiveService
  /** The names of its rate limit's quotas, if it has a rate limit. */
  readonly quotas: ReadonlyArray<string> | undefined
  readonly close: () => void
  /** Changes its options to those of a new target. */
  readonly refit: (target: unknown) => Effect.Effect<void>
}

/** One upstream of a balancer: a compartment of its own, and what its calls have shown. */
export class Member implements Compartment, Resource {
  readonly name: string
  readonly service: LiveService
  readonly quotas: Compartment["quotas"]
  readonly close: Compartment["close"]
  readonly refit: Compartment["refit"]
  readonly totals = { calls: 0, ejections: 0 }
  /** What the work is given. */
  target: unknown
  health: Health
  /** It starts no more calls, and closes when its last has ended. So it is, too, until it has joined. */
  isRemoved = true
  /** Its calls that have not ended: waiting, running or abandoned. */
  active = 0
  waiting = 0
  /** Its latest refusal for want of any permit, with the calls that it had then. */
  full: { readonly refusal: AnyRejection; readonly active: number; readonly at: number } | undefined = undefined
  private readonly listener: Listener

  constructor(compartment: Compartment, { health, target }: Pick<Member, "health" | "target">, listener: Listener) {
    this.name = compartment.name
    this.service = compartment.service
    this.quotas = compartment.quotas
    this.close = compartment.close
    this.refit = compartment.refit
    this.target = target
    this.health = health
    this.listener = listener
  }

  onChange(): void {
    if (this.health.isSick) this.totals.ejections++
    this.listener.onChange()
  }

  /** For a call that it admits after its removal. That call goes to another member, so this is not counted. */
  refuseAsRemoved(): AnyRejection {
    return this.listener.refuse("NoMembers", undefined)
  }

  release(): void {
    if (--this.active === 0 && this.isRemoved) this.listener.onIdle(this)
  }
}
