import { PRIORITIES } from "../../kernel/Claim.ts"
import type { Permit } from "../Permit.ts"
import { type Key, Lane } from "./Keys.ts"
import { Arrival, type Partition, type Partitions } from "./Partitions.ts"

const arrivalOf = (permit: Permit): Arrival => permit.note as Arrival

/** The waiters of a shared bulkhead: by priority, then oldest first among partitions, then in turn among keys. */
export class Waiters {
  private total = 0
  private heavy = 0
  private readonly partitions: Partitions
  private arrivals = 0
  private round = 0

  constructor(partitions: Partitions) {
    this.partitions = partitions
  }

  get length(): number {
    return this.total
  }

  /** Whether any asks for more than one permit. */
  get hasHeavy(): boolean {
    return this.heavy > 0
  }

  add(permit: Permit, key: Key, partition: Partition): void {
    const { rank } = permit.claim
    let lane = key.lanes.find((lane) => lane.partition === partition && lane.rank === rank)
    if (lane === undefined) {
      key.lanes.push(lane = new Lane(key, partition, rank))
      partition.rings[rank].push(lane)
    }
    lane.push(permit)
    partition.arrivals[rank].push(permit.note = new Arrival(permit, this.arrivals++))
    this.count(permit, lane, 1)
  }

  /** A lane that is `served` goes to the back of its ring. */
  remove(permit: Permit, served: boolean): Lane {
    const lane = permit.line as Lane
    const ring = lane.partition.rings[lane.rank]
    lane.remove(permit)
    lane.partition.arrivals[lane.rank].remove(arrivalOf(permit))
    this.count(permit, lane, -1)
    if (lane.length === 0 || served) ring.remove(lane)
    if (lane.length === 0) lane.key.lanes.splice(lane.key.lanes.indexOf(lane), 1)
    else if (served && !lane.parked) ring.push(lane)
    return lane
  }

  /** The waiter that has waited longest, among those of the highest priority in some partition. */
  any(): Permit | undefined {
    return this.partitions.all.flatMap(({ arrivals }) => arrivals).find(({ first }) => first)?.first?.permit
  }

  /**
   * Who loses its place when `newcomer` has joined a full queue: the newest waiter of a lower priority, or else of a
   * partition or key that has more waiters than the newcomer's, so that one flood cannot keep the others out.
   */
  displacedBy(newcomer: Permit): Permit {
    const { partition, rank, length } = newcomer.line as Lane
    const { all } = this.partitions
    for (let lower = PRIORITIES.length - 1; lower > rank; lower--) {
      let newest: Arrival | undefined
      for (const { arrivals } of all) {
        if ((arrivals[lower].last?.order ?? -1) > (newest?.order ?? -1)) newest = arrivals[lower].last
      }
      if (newest !== undefined) return newest.permit
    }
    let fullest = partition
    for (const other of all) {
      if (other.queued > fullest.queued && other.arrivals[rank].last !== undefined) fullest = other
    }
    if (fullest !== partition) return fullest.arrivals[rank].last!.permit
    const { longest } = partition.byLength[rank]
    return longest !== undefined && longest.length > length ? longest.last! : newcomer
  }

  /**
   * The waiter to decide on next: one that fits in `free` permits, or one for which `isTooHeavy` holds. A waiter that
   * lacks only unreserved permits stops later ones from borrowing them, so light calls cannot starve it.
   */
  choose(free: number, isTooHeavy: (permit: Permit, lane: Lane) => boolean): Permit | undefined {
    const round = ++this.round
    let mayBorrow = true
    for (let rank = 0; rank < PRIORITIES.length; rank++) {
      for (let lane = this.oldest(rank, round); lane !== undefined; lane = this.oldest(rank, round)) {
        const { key, partition } = lane
        const permit = lane.first!
        const { weight } = permit.claim
        if (isTooHeavy(permit, lane)) return permit
        if (key.mustPark(lane)) {
          partition.rings[rank].remove(lane)
          lane.parked = true
          continue
        }
        const allowed = mayBorrow || partition.borrows(weight) === 0
        if (allowed && weight <= free && this.partitions.fits(partition, weight)) return permit
        partition.skippedIn = round
        if (partition.active + weight <= partition.max) mayBorrow = false
      }
    }
    return undefined
  }

  private oldest(rank: number, round: number): Lane | undefined {
    let oldest: Lane | undefined
    for (const partition of this.partitions.all) {
      const lane = partition.rings[rank].first
      if (lane === undefined || partition.skippedIn === round) continue
      if (oldest === undefined || arrivalOf(lane.first!).order < arrivalOf(oldest.first!).order) oldest = lane
    }
    return oldest
  }

  private count(permit: Permit, lane: Lane, change: 1 | -1): void {
    lane.partition.byLength[lane.rank].moved(lane, change)
    this.total += change
    lane.key.queued += change
    lane.partition.queued += change
    lane.partition.queuedByRank[lane.rank] += change
    if (lane.length === (change === 1 ? 1 : 0)) lane.partition.lanesByRank[lane.rank] += change
    if (permit.claim.weight > 1) this.heavy += change
  }
}
