import type * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import { type Admission, type Gate, Line, type Permit } from "../../internal/extension/admission.ts"
import { type AnyFiber, clockOf, formatMillis, nowOn } from "../../internal/runtime/clock.ts"
import { evict, Lease, leaseOf } from "./Lease.ts"
import { LeaseLostError } from "./LeaseLostError.ts"
import { type Instance, Link, type Standing } from "./Link.ts"
import type { Checked } from "./options.ts"
import type { Answer, Store } from "./protocol.ts"

/**
 * Admits what the store grants, first come, first served. The gate's own limit follows the fleet's, or `localLimit`
 * while the store is down or recovering, so a process that is full by itself refuses without asking.
 */
export class FleetAdmission implements Admission, Instance {
  readonly id: string = crypto.randomUUID()
  readonly link: Link
  /** The fleet as of the last answer. */
  private elsewhere = 0
  instances = 0
  leasesLost = 0
  private readonly gate: Gate
  private options: Checked
  private readonly clock: Clock.Clock
  /** Calls that the store has yet to answer for. They are no more than could be granted or queued. */
  private readonly asking = new Line()
  /** Calls that it had no permit for. All of them came before those. */
  private readonly queue = new Line()
  /** What the store believes. */
  private told = { held: 0, ask: 0, leaving: false }
  private recoverUntil = -Infinity
  private down = false
  /** The store's token at the last refusal, while nothing has been granted since. */
  private refusedAt = Infinity
  private passedOver = false

  constructor(gate: Gate, options: Checked, store: Store, owner: AnyFiber) {
    const { lease, limit, name } = options
    this.gate = gate
    this.options = options
    this.clock = clockOf(owner)
    this.link = new Link(store, { name, instance: this.id, limit, lease }, this, owner)
  }

  get queued(): number {
    return this.queue.length
  }

  get store(): "up" | "down" | "recovering" {
    return this.link.trouble !== undefined ? "down" : this.recovering > 0 ? "recovering" : "up"
  }

  get heldElsewhere(): number {
    return this.store === "down" ? 0 : this.elsewhere
  }

  /** For how much longer nobody is admitted. */
  get recovering(): number {
    return Math.max(0, this.recoverUntil - nowOn(this.clock))
  }

  /** A lower limit holds here at once. A higher one holds when every process has told the store of it. */
  update(options: Checked): void {
    if (Equal.equals(options, this.options)) return
    const { gate } = this
    this.options = options
    gate.update(options)
    if (options.limit < gate.capacity.limit) gate.capacity.resize(options.limit)
    this.link.change(options)
  }

  arrive(permit: Permit): void {
    const { gate, link } = this
    permit.note = new Lease(link.sequence)
    if (link.trouble !== undefined) return this.withoutStore(permit, link.trouble)
    const room = Math.max(0, gate.capacity.free) + (permit.noWait ? 0 : gate.places.size)
    if (this.waiters >= room || (permit.noWait && this.queued > 0)) return gate.refuse(permit, gate.full())
    this.asking.push(permit)
    link.nudge()
  }

  leave(permit: Permit): void {
    permit.line!.remove(permit)
    this.link.nudge()
  }

  advance(): void {
    if (this.link.trouble === undefined) this.link.nudge()
    else if (this.localLimit !== undefined) { while (this.grantNext(undefined)); }
  }

  anyWaiter(): Permit | undefined {
    return this.queue.first ?? this.asking.first
  }

  hasNews(): boolean {
    const { ask, held, leaving } = this.standing()
    return this.asking.length > 0 || held !== this.told.held || ask !== this.told.ask || leaving !== this.told.leaving
  }

  standing(): Standing {
    const { capacity, isClosed, leftovers, places } = this.gate
    const held = capacity.held - (this.options.giveUpStuck ? leftovers.stuck : 0)
    return {
      held,
      ask: Math.max(0, Math.min(this.waiters, capacity.free)),
      // With no queue it would never find a permit free beside a busy process, so one is kept for its next call.
      patience: places.size || (this.passedOver && held === 0 ? 1 : 0),
      leaving: isClosed && held === 0
    }
  }

  answered({ ask, held, leaving }: Standing, answer: Answer): void {
    const { gate, localLimit } = this
    const { granted, recovering, token } = answer
    if (this.down) this.log(Effect.logInfo, "has reached its store again")
    if (recovering > 0 && this.recovering === 0) {
      const course = `admits ${localLimit === undefined ? "nothing" : `${localLimit} at a time in this process`}`
      const cause = "its store has just started or failed over, or has lost data"
      this.log(Effect.logWarning, `${course} for up to ${formatMillis(recovering)}: ${cause}`)
    }
    this.down = false
    this.recoverUntil = recovering > 0 ? nowOn(this.clock) + recovering : -Infinity
    this.told = { held: held + granted, ask: Math.min(ask - granted, gate.places.size), leaving }
    this.elsewhere = answer.active - held - granted
    this.instances = answer.instances
    if (ask > 0) {
      this.passedOver = granted === 0 && (this.passedOver || token > this.refusedAt)
      this.refusedAt = granted === 0 ? token : Infinity
    }
    const isLocal = recovering > 0 && localLimit !== undefined
    // The answer may be to a report from before the limit was lowered.
    const limit = Math.min(isLocal ? localLimit : Infinity, answer.limit, this.options.limit)
    if (limit !== gate.capacity.limit) gate.capacity.resize(limit)
    // A store that is recovering grants nothing, but the permits that it does know of still count.
    if (isLocal) { while (gate.capacity.held + this.elsewhere < answer.limit && this.grantNext(undefined)); }
    // A grant whose caller has left goes to the next, or back to the store with the next report.
    for (let left = granted; left > 0 && this.grantNext(token - left + 1); left--);
    for (let permit = this.asking.first; permit !== undefined; permit = this.asking.first) {
      if (leaseOf(permit).arrivedAfter >= answer.sequence) break
      this.asking.remove(permit)
      if (recovering > 0 && !this.outlastsRecovery(permit)) this.refuseRecovering(permit)
      else this.queueOrRefuse(permit)
    }
    for (let permit = this.queue.first; permit && !this.outlastsRecovery(permit); permit = this.queue.first) {
      this.queue.remove(permit)
      this.refuseRecovering(permit)
    }
    gate.wake()
  }

  failed(detail: string): void {
    const { gate, localLimit } = this
    if (!this.down && !gate.isClosed) {
      const course = localLimit === undefined ? "refuses calls" : `admits ${localLimit} at a time in this process`
      this.log(Effect.logWarning, `cannot reach its store, and ${course} until it can: ${detail}`)
      this.down = true
    }
    if (localLimit !== undefined) gate.capacity.resize(localLimit)
    this.advance()
    for (const line of localLimit === undefined ? [this.queue, this.asking] : [this.asking]) {
      for (let permit = line.first; permit !== undefined; permit = line.first) {
        line.remove(permit)
        this.withoutStore(permit, detail)
      }
    }
    gate.wake()
  }

  lapsed(detail: string): void {
    if (this.localLimit !== undefined || this.gate.capacity.held === 0) return
    const error = new LeaseLostError({ compartment: this.options.name, detail })
    const stopped = this.gate.holding.filter((permit) => evict(permit, error)).length
    this.leasesLost += stopped
    if (stopped > 0) this.log(Effect.logWarning, `lost its lease, and interrupted ${stopped} of its calls: ${detail}`)
  }

  private get localLimit(): number | undefined {
    const { whenStoreDown } = this.options
    return typeof whenStoreDown === "object" ? whenStoreDown.localLimit : undefined
  }

  private get waiters(): number {
    return this.queue.length + this.asking.length
  }

  private grantNext(token: number | undefined): boolean {
    const permit = this.anyWaiter()
    if (permit === undefined || !this.gate.capacity.take(1)) return false
    permit.line!.remove(permit)
    leaseOf(permit).token = token
    this.gate.grant(permit)
    return true
  }

  private withoutStore(permit: Permit, detail: string): void {
    if (this.localLimit === undefined) this.gate.refuse(permit, { _tag: "StoreDown", detail })
    else if (this.gate.capacity.take(1)) this.gate.grant(permit)
    else this.queueOrRefuse(permit)
  }

  private queueOrRefuse(permit: Permit): void {
    if (permit.takePlace()) this.queue.push(permit)
    else this.gate.refuse(permit, this.gate.full())
  }

  private outlastsRecovery(permit: Permit): boolean {
    const { recovering } = this
    if (recovering === 0 || this.localLimit !== undefined) return true
    return permit.takePlace() &&
      permit.waitingSince! + (permit.maxWait || this.gate.room.maxWait) > nowOn(permit.clock) + recovering
  }

  private refuseRecovering(permit: Permit): void {
    this.gate.refuse(permit, { _tag: "Recovering" }, Duration.millis(Math.ceil(this.recovering)))
  }

  private log(level: (message: string) => Effect.Effect<void>, message: string): void {
    this.gate.reporter.log(level(`Fleet bulkhead ${JSON.stringify(this.options.name)} ${message}`))
  }
}
