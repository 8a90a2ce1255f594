import type { Service } from "../dependency/assemble.ts"
import type { Resource } from "../kernel/Frame.ts"
import type { Health } from "./Health.ts"

/** What a member tells the set that it belongs to. */
export interface Listener {
  /** It has fallen sick, or has recovered. */
  onChange(): void
  onIdle(member: Member): void
}

/** One upstream of a balancer: a compartment of its own, and what its calls have shown. */
export class Member implements Resource {
  readonly name: string
  readonly service: Service
  readonly close: () => void
  readonly totals = { calls: 0, ejections: 0 }
  /** What the work is given. */
  target: unknown
  health: Health
  /** It gets no new calls, and closes when its last has ended. */
  isRemoved = false
  /** Its calls that have not ended: waiting, running or abandoned. */
  active = 0
  waiting = 0
  private readonly listener: Listener

  constructor(
    parts: Pick<Member, "name" | "service" | "close" | "target" | "health">,
    listener: Listener
  ) {
    this.name = parts.name
    this.service = parts.service
    this.close = parts.close
    this.target = parts.target
    this.health = parts.health
    this.listener = listener
  }

  onChange(): void {
    if (this.health.isSick) this.totals.ejections++
    this.listener.onChange()
  }

  release(): void {
    if (--this.active === 0 && this.isRemoved) this.listener.onIdle(this)
  }
}
