import { List } from "../../collections/List.ts"
import type { Permit } from "../Permit.ts"
import { type Key, Lane } from "./Keys.ts"
import type { Partition, Partitions } from "./Partitions.ts"

/** The waiters of a shared bulkhead: by priority, then oldest first among partitions, then in turn among keys. */
export class Waiters {
  length = 0
  /** How many ask for more than one permit. */
  heavy = 0
  private readonly size: number
  private readonly partitions: Partitions
  private readonly byRank: ReadonlyArray<List<Permit>> = [new List(), new List(), new List()]
  private arrivals = 0
  private round = 0

  constructor(size: number, partitions: Partitions) {
    this.size = size
    this.partitions = partitions
  }

  add(permit: Permit, key: Key, partition: Partition): void {
    const { rank } = permit.claim
    let lane = key.lanes.find((lane) => lane.partition === partition && lane.rank === rank)
    if (lane === undefined) {
      key.lanes.push(lane = new Lane(this.size, key, partition, rank))
      partition.rings[rank].push(lane)
    }
    lane.push(permit)
    permit.seat = this.arrivals++
    this.byRank[rank].push(permit)
    this.count(permit, lane, 1)
  }

  /** A lane that is `served` goes to the back of its ring. */
  remove(permit: Permit, served: boolean): Lane {
    const lane = permit.line as Lane
    const ring = lane.partition.rings[lane.rank]
    lane.remove(permit)
    this.byRank[lane.rank].remove(permit)
    this.count(permit, lane, -1)
    if (lane.length === 0 || served) ring.remove(lane)
    if (lane.length === 0) lane.key.lanes.splice(lane.key.lanes.indexOf(lane), 1)
    else if (served && !lane.parked) ring.push(lane)
    return lane
  }

  /** The newest waiter of the lowest priority, if that is lower than `rank`. */
  newestBelow(rank: number): Permit | undefined {
    for (let lower = this.byRank.length - 1; lower > rank; lower--) {
      if (this.byRank[lower].last !== undefined) return this.byRank[lower].last
    }
    return undefined
  }

  /**
   * The waiter to decide on next: one that fits in `free` permits, or one for which `isHopeless` holds. A waiter that
   * lacks only unreserved permits stops later ones from borrowing them, so light calls cannot starve it.
   */
  choose(free: number, isHopeless: (permit: Permit, lane: Lane) => boolean): Permit | undefined {
    const round = ++this.round
    let mayBorrow = true
    for (let rank = 0; rank < this.byRank.length; rank++) {
      if (this.byRank[rank].first === undefined) continue
      for (let lane = this.oldest(rank, round); lane !== undefined; lane = this.oldest(rank, round)) {
        const { key, partition } = lane
        const permit = lane.first!
        const { weight } = permit.claim
        if (isHopeless(permit, lane)) return permit
        if (key.mustPark(lane)) {
          partition.rings[rank].remove(lane)
          lane.parked = true
          continue
        }
        const allowed = mayBorrow || partition.borrows(weight) === 0
        if (allowed && weight <= free && this.partitions.fits(partition, weight)) return permit
        partition.stalledIn = round
        if (partition.active + weight <= partition.max) mayBorrow = false
      }
    }
    return undefined
  }

  private oldest(rank: number, round: number): Lane | undefined {
    let oldest: Lane | undefined
    for (const partition of this.partitions.all) {
      const lane = partition.rings[rank].first
      if (lane === undefined || partition.stalledIn === round) continue
      if (oldest === undefined || (lane.first!.seat as number) < (oldest.first!.seat as number)) oldest = lane
    }
    return oldest
  }

  private count(permit: Permit, lane: Lane, change: number): void {
    this.length += change
    lane.key.queued += change
    lane.partition.queued += change
    if (permit.claim.weight > 1) this.heavy += change
  }
}
