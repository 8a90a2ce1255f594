import { List } from "../../collections/List.ts"
import type { Branch } from "./Branch.ts"
import type { Rules } from "./Circuit.ts"

/** The circuits of keys and partitions, bounded in number. Idle ones go, and then the one that was used longest ago. */
export class Branches {
  private readonly byUse = new List<Branch>()
  private readonly notClosed = new Set<Branch>()
  private readonly rules: Rules
  private readonly max: number
  private readonly idleAfter: number
  private total = 0
  private named = 0

  constructor(rules: Rules, max: number) {
    this.rules = rules
    this.max = max
    // Long enough that an open circuit is still there when it is time to probe.
    this.idleAfter = Math.max(60_000, 2 * rules.openFor)
  }

  /** The circuits that have a key or a partition's name. */
  get size(): number {
    return this.named
  }

  /** Those that are open or half-open. */
  get troubled(): ReadonlySet<Branch> {
    return this.notClosed
  }

  /** The child of `parent` for `name`, made if there is none. */
  use(parent: Branch, name: string | undefined, now: number): Branch {
    let branch = parent.child(name)
    if (branch === undefined) {
      branch = parent.addChild(name, this.rules)
      this.total++
      if (name !== undefined) this.named++
    }
    this.touch(branch, now)
    return branch
  }

  noteState(branch: Branch): void {
    if (branch.circuit.state === "Closed") this.notClosed.delete(branch)
    else this.notClosed.add(branch)
  }

  evict(now: number): void {
    for (let oldest = this.byUse.first; oldest !== undefined; oldest = this.byUse.first) {
      const isOver = this.total > this.max
      if (!isOver && !oldest.isIdleSince(now - this.idleAfter)) return
      const isNeeded = oldest.isBusy || (oldest.circuit.state === "Open" && now < oldest.circuit.probesAt)
      if (isOver || !isNeeded) this.remove(oldest)
      else this.touch(oldest, now)
    }
  }

  remove(branch: Branch): void {
    if (!branch.detach()) return
    this.byUse.remove(branch)
    this.notClosed.delete(branch)
    this.total--
    if (branch.name !== undefined) this.named--
  }

  clear(): void {
    while (this.byUse.first !== undefined) this.remove(this.byUse.first)
  }

  private touch(branch: Branch, now: number): void {
    branch.touch(now)
    this.byUse.remove(branch)
    this.byUse.push(branch)
  }
}
