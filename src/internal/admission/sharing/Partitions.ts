import { List } from "../../collections/List.ts"
import type { Permit } from "../Permit.ts"
import type { Lane } from "./Keys.ts"
import { LanesByLength } from "./LanesByLength.ts"

export interface PartitionOptions {
  readonly reserved?: number | undefined
  readonly max?: number | undefined
  readonly queue?: number | undefined
}

/** A waiter's position among all those of its partition and priority. It is a class for the same reason as `Waiting`. */
export class Arrival {
  readonly permit: Permit
  /** Rises with each arrival at the bulkhead. */
  readonly order: number
  previous: Arrival | undefined = undefined
  next: Arrival | undefined = undefined

  constructor(permit: Permit, order: number) {
    this.permit = permit
    this.order = order
  }
}

export class Partition {
  /** Undefined for the calls that name none. */
  readonly name: string | undefined
  readonly requested: number
  readonly max: number
  readonly queueSize: number
  /** For each priority, a ring of the keys with waiters. The first is served and goes to the back. */
  readonly rings: ReadonlyArray<List<Lane>> = [new List(), new List(), new List()]
  /** For each priority, the waiters in order of arrival. */
  readonly arrivals: ReadonlyArray<List<Arrival>> = [new List(), new List(), new List()]
  /** For each priority, the keys with waiters, by how many they have. */
  readonly byLength: ReadonlyArray<LanesByLength> = [new LanesByLength(), new LanesByLength(), new LanesByLength()]
  readonly queuedByRank: Array<number> = [0, 0, 0]
  readonly lanesByRank: Array<number> = [0, 0, 0]
  /** What is really set aside, which is less than was requested while the limit is too low for all reservations. */
  reserved = 0
  active = 0
  queued = 0
  /** The last round of choosing in which this partition's first waiter did not fit. */
  skippedIn = 0

  constructor(name: string | undefined, options: PartitionOptions) {
    this.name = name
    this.requested = options.reserved ?? 0
    this.max = options.max ?? Infinity
    this.queueSize = options.queue ?? Infinity
  }

  /** How many of `weight` more permits would lie beyond the reservation. */
  borrows(weight: number): number {
    return Math.min(weight, Math.max(0, this.active + weight - this.reserved))
  }
}

/** The arithmetic of reserved and borrowed permits. Reserved ones are never lent: running work cannot be called back. */
export class Partitions {
  readonly all: ReadonlyArray<Partition>
  private readonly byName: ReadonlyMap<string | undefined, Partition>
  private limit = -1
  /** The permits that no partition has reserved, and how many of them are in use. */
  private pool = 0
  private borrowed = 0

  constructor(options: Readonly<Record<string, PartitionOptions>>) {
    this.all = [new Partition(undefined, {}), ...Object.entries(options).map(([name, o]) => new Partition(name, o))]
    this.byName = new Map(this.all.map((partition) => [partition.name, partition]))
  }

  /** A partition that `Execution.with` names need not be one of this bulkhead's. */
  get(name: string | undefined): Partition {
    return this.byName.get(name) ?? this.all[0]
  }

  /** Under a limit too low for them, reservations shrink in proportion, rounded down. */
  fitTo(limit: number): void {
    if (limit === this.limit) return
    const requested = this.all.reduce((sum, partition) => sum + partition.requested, 0)
    this.limit = this.pool = limit
    this.borrowed = 0
    for (const partition of this.all) {
      partition.reserved = requested <= limit
        ? partition.requested
        : Math.floor(partition.requested * limit / requested)
      this.pool -= partition.reserved
      this.borrowed += Math.max(0, partition.active - partition.reserved)
    }
  }

  /** The most that a partition can ever hold under the present limit. */
  ceiling(partition: Partition): number {
    return Math.min(partition.max, partition.reserved + this.pool)
  }

  fits(partition: Partition, weight: number): boolean {
    const borrows = partition.borrows(weight)
    return partition.active + weight <= partition.max && (borrows === 0 || this.borrowed + borrows <= this.pool)
  }

  /** A negative weight gives permits back. */
  add(partition: Partition, weight: number): void {
    this.borrowed -= Math.max(0, partition.active - partition.reserved)
    partition.active += weight
    this.borrowed += Math.max(0, partition.active - partition.reserved)
  }
}
