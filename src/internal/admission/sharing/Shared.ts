import type { Admission } from "../Admission.ts"
import type { Reason } from "../BulkheadError.ts"
import type { Gate } from "../Gate.ts"
import type { Permit } from "../Permit.ts"
import { type Key, Keys, type Lane, type PerKey } from "./Keys.ts"
import { type Partition, type PartitionOptions, Partitions } from "./Partitions.ts"
import { Waiters } from "./Waiters.ts"

export interface SharingOptions {
  readonly partitions?: Readonly<Record<string, PartitionOptions>> | undefined
  readonly perKey?: PerKey | undefined
}

/** Admission by partition, key, weight and priority. */
export class Shared implements Admission {
  readonly partitions: Partitions
  readonly keys: Keys
  private readonly gate: Gate
  private readonly options: SharingOptions
  private readonly waiters: Waiters

  /** Takes over the calls of `previous`. Its waiters keep their order, and their places beyond any new cap. */
  constructor(gate: Gate, options: SharingOptions, previous?: Admission) {
    this.gate = gate
    this.options = options
    this.partitions = new Partitions(options.partitions ?? {})
    this.partitions.fitTo(gate.capacity.limit)
    this.keys = new Keys(options.perKey)
    this.waiters = new Waiters(this.partitions)
    for (const { claim } of gate.holding) {
      this.occupy(this.keys.get(claim.key), this.partitions.get(claim.partition), claim.weight)
    }
    const waiters: Array<Permit> = []
    for (let permit = previous?.anyWaiter(); permit !== undefined; permit = previous?.anyWaiter()) {
      previous?.leave(permit)
      waiters.push(permit)
    }
    for (const permit of waiters.sort((a, b) => a.waitingSince! - b.waitingSince!)) {
      this.waiters.add(permit, this.keys.get(permit.claim.key), this.partitions.get(permit.claim.partition))
    }
  }

  get queued(): number {
    return this.waiters.length
  }

  get idleReserved(): number {
    return this.partitions.all.reduce((sum, { active, reserved }) => sum + Math.max(0, reserved - active), 0)
  }

  arrive(permit: Permit): void {
    const key = this.keys.get(permit.claim.key)
    const partition = this.partitions.get(permit.claim.partition)
    const { weight } = permit.claim
    this.partitions.fitTo(this.gate.capacity.limit)
    if (this.waiters.length === 0 && this.fits(key, partition, weight)) return this.grant(permit, key, partition)
    if (this.isTooHeavy(permit, { key, partition })) return this.refuseAsTooHeavy(permit, key, partition)
    // The call joins the waiters even if the queue is full, as only their order can tell whether it goes first.
    this.waiters.add(permit, key, partition)
    this.advance()
    if (permit.line === undefined) return
    const mayNotWait = key.queued > key.queueSize || partition.queued > partition.queueSize || permit.noWait
    if (!mayNotWait && permit.takePlace()) return
    const refused = mayNotWait ? permit : this.waiters.displacedBy(permit)
    this.leave(refused)
    if (refused !== permit) permit.takePlaceOf(refused)
    this.gate.refuse(refused, refused === permit ? this.reasonToRefuse(key, partition, weight) : { _tag: "Displaced" })
    this.advance()
  }

  leave(permit: Permit): void {
    const { key } = this.waiters.remove(permit, false)
    key.unpark()
    this.keys.forgetIfIdle(key)
  }

  release(permit: Permit): void {
    const key = this.keys.get(permit.claim.key)
    this.occupy(key, this.partitions.get(permit.claim.partition), -permit.claim.weight)
    key.unpark()
    this.keys.forgetIfIdle(key)
  }

  advance(): void {
    const { capacity } = this.gate
    this.partitions.fitTo(capacity.limit)
    while (this.waiters.length > 0 && capacity.free > 0) {
      const permit = this.waiters.choose(capacity.free, this.isTooHeavy) ?? this.neededByHolders()
      if (permit === undefined) return
      const lane = this.waiters.remove(permit, true)
      if (this.isTooHeavy(permit, lane)) this.refuseAsTooHeavy(permit, lane.key, lane.partition)
      else this.grant(permit, lane.key, lane.partition)
      lane.key.unpark()
    }
  }

  anyWaiter(): Permit | undefined {
    return this.waiters.any()
  }

  /** Other partitions may draw on permits of their own, and each other key has a turn before this one's last. */
  placeOf(permit: Permit): number {
    const { length, partition, rank } = permit.line as Lane
    const higher = partition.queuedByRank.slice(0, rank).reduce((sum, queued) => sum + queued, 0)
    return higher + length + partition.lanesByRank[rank] - 1
  }

  fitsBeside(permit: Permit, holders: ReadonlyArray<Permit>): boolean {
    const { key, partition, weight } = permit.claim
    const partitions = new Partitions(this.options.partitions ?? {})
    partitions.fitTo(this.gate.capacity.limit)
    let total = weight
    let ofKey = weight
    for (const { claim } of holders) {
      partitions.add(partitions.get(claim.partition), claim.weight)
      total += claim.weight
      if (claim.key === key) ofKey += claim.weight
    }
    return total <= this.gate.capacity.limit && ofKey <= this.keys.get(key).limit &&
      partitions.fits(partitions.get(partition), weight)
  }

  /** A waiter that fits and that a holder needs. Behind a heavy waiter, which needs that holder to end, it would deadlock. */
  private neededByHolders(): Permit | undefined {
    if (!this.waiters.hasHeavy) return undefined
    return this.gate.deadlocks.neededByHolders().find(({ claim, line }) =>
      this.fits((line as Lane).key, (line as Lane).partition, claim.weight)
    )
  }

  private fits(key: Key, partition: Partition, weight: number): boolean {
    return weight <= this.gate.capacity.free && key.fits(weight) && this.partitions.fits(partition, weight)
  }

  private grant(permit: Permit, key: Key, partition: Partition): void {
    if (!this.gate.capacity.take(permit.claim.weight)) {
      this.keys.forgetIfIdle(key)
      return this.gate.refuse(permit, this.gate.full())
    }
    this.occupy(key, partition, permit.claim.weight)
    this.gate.grant(permit)
  }

  private occupy(key: Key, partition: Partition, weight: number): void {
    key.active += weight
    this.partitions.add(partition, weight)
  }

  private ceiling(key: Key, partition: Partition): number {
    return Math.min(key.limit, this.partitions.ceiling(partition))
  }

  /** The call would not fit even if the bulkhead were empty. A paused bulkhead lets it wait, as its limit will rise. */
  private readonly isTooHeavy = (permit: Permit, lane: Pick<Lane, "key" | "partition">): boolean =>
    this.gate.capacity.limit > 0 && permit.claim.weight > this.ceiling(lane.key, lane.partition)

  private refuseAsTooHeavy(permit: Permit, key: Key, partition: Partition): void {
    this.keys.forgetIfIdle(key)
    this.gate.refuse(permit, { _tag: "TooHeavy", weight: permit.claim.weight, capacity: this.ceiling(key, partition) })
  }

  /** Names the narrowest limit that turned a newcomer away. */
  private reasonToRefuse(key: Key, partition: Partition, weight: number): Reason {
    const occupancy = (own: Key | Partition, limit: number) => ({
      limit,
      active: own.active,
      queued: own.queued,
      queueSize: Math.min(own.queueSize, this.gate.places.size)
    })
    const hasFullQueue = (own: Key | Partition): boolean => this.gate.places.size > 0 && own.queued >= own.queueSize
    if (!key.fits(weight) || hasFullQueue(key)) return { _tag: "KeyFull", key: key.id!, ...occupancy(key, key.limit) }
    const hasRoom = weight <= this.gate.capacity.free
    if ((hasRoom && !this.partitions.fits(partition, weight)) || hasFullQueue(partition)) {
      const name = partition.name === undefined ? {} : { partition: partition.name }
      return { _tag: "PartitionFull", ...name, ...occupancy(partition, this.partitions.ceiling(partition)) }
    }
    return this.gate.full()
  }
}
