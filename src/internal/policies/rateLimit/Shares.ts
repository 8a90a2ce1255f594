import type { Permit } from "../../admission/Permit.ts"
import type { Lane } from "../../admission/sharing/Keys.ts"
import type { List } from "../../collections/List.ts"
import { setNewest } from "../../collections/setNewest.ts"
import { nowOn } from "../../runtime/clock.ts"

/** Beyond this many keys, the debt of the one that was served longest ago is forgotten. */
const MAX_DEBTS = 1024

/**
 * Orders the keys of one priority so that each gets an equal share of a quota, whatever its calls cost. This is
 * start-time fair queuing: each key has a tag, the lowest goes first, and a turn raises its key's tag by its cost, in
 * milliseconds of the quota. With equal costs, the keys simply take turns.
 */
export class Shares {
  private readonly ring: List<Lane>
  private readonly costOf: (permit: Permit) => number
  /** The tags that keys had when they last stopped waiting, so that a key gains nothing by sending one call at a time. */
  private readonly debts = new Map<string | undefined, number>()
  /** The tag of a newcomer that has no debt. */
  private level = 0
  private movedAt = 0

  constructor(ring: List<Lane>, costOf: (permit: Permit) => number) {
    this.ring = ring
    this.costOf = costOf
  }

  /**
   * Call it before the ring changes. While every waiter is in debt, the level rises with time, or a trickle of small
   * calls could pass a big one for ever.
   */
  catchUp({ clock }: Permit): void {
    const now = nowOn(clock)
    const lowest = this.ring.first?.tag ?? Infinity
    this.level = Math.max(this.level, Math.min(this.level + now - this.movedAt, lowest))
    this.movedAt = now
  }

  joined(lane: Lane): void {
    this.place(lane, Math.max(this.level, this.debts.get(lane.key.id) ?? 0))
  }

  /** `permit` has had its turn, and has left `lane`. */
  served(lane: Lane, permit: Permit): void {
    this.level = Math.max(this.level, lane.tag)
    const tag = this.level + this.costOf(permit)
    if (lane.length > 0) return this.place(lane, tag)
    if (tag === this.level) return
    setNewest(this.debts, lane.key.id, tag, MAX_DEBTS)
  }

  /** The waiter to serve next, among the lanes that `mayGo`. */
  first(mayGo: (lane: Lane) => boolean): Permit | undefined {
    let lane = this.ring.first
    while (lane !== undefined && !mayGo(lane)) lane = lane.next
    return lane?.first
  }

  /** The next `count` of them, as they would be served. */
  inOrder(count: number, mayGo: (lane: Lane) => boolean): Array<Permit> {
    const found: Array<{ readonly permit: Permit; readonly tag: number }> = []
    for (let lane = this.ring.first; lane !== undefined && found.length < count; lane = lane.next) {
      if (mayGo(lane)) found.push({ permit: lane.first!, tag: lane.tag })
    }
    for (let index = 0; index < found.length && index < count - 1; index++) {
      const { permit } = found[index]
      if (permit.next === undefined) continue
      const tag = Math.max(this.level, found[index].tag) + this.costOf(permit)
      found.splice(found.findLastIndex((other) => other.tag <= tag) + 1, 0, { permit: permit.next, tag })
    }
    return found.slice(0, count).map(({ permit }) => permit)
  }

  private place(lane: Lane, tag: number): void {
    lane.tag = tag
    this.ring.remove(lane)
    let before = this.ring.last
    while (before !== undefined && before.tag > tag) before = before.previous
    this.ring.insertAfter(before, lane)
  }
}
