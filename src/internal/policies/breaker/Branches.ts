import { List } from "../../collections/List.ts"
import type { Claim } from "../../kernel/Claim.ts"
import type { Branch } from "./Branch.ts"
import type { Rules } from "./Circuit.ts"

/** The circuits of keys and partitions, bounded in number. Idle ones go, and then the one that was used longest ago. */
export class Branches {
  private readonly byUse = new List<Branch>()
  private readonly notClosed = new Set<Branch>()
  private rules: Rules
  private max: number
  private named = 0

  constructor(rules: Rules, max: number) {
    this.rules = rules
    this.max = max
  }

  /** The circuits that have a key or a partition's name. */
  get size(): number {
    return this.named
  }

  /** Those that are open or half-open. */
  get troubled(): ReadonlySet<Branch> {
    return this.notClosed
  }

  /** The branches from a call's key up to `root`. Those that are missing are made. */
  pathOf(root: Branch, { key, partition }: Claim, now: number): Array<Branch> {
    const middle = this.childOf(root, partition)
    const tip = this.childOf(middle, key)
    // In this order, no branch is evicted before its children.
    this.touch(tip, now)
    this.touch(middle, now)
    this.evict(now)
    return [tip, middle, root]
  }

  update(rules: Rules, max: number, now: number): void {
    this.rules = rules
    this.max = max
    this.evict(now)
    for (const { circuit } of this.byUse.toArray()) circuit.update(rules, now)
  }

  noteState(branch: Branch): void {
    if (branch.circuit.state === "Closed") this.notClosed.delete(branch)
    else this.notClosed.add(branch)
  }

  evict(now: number): void {
    // Long enough that an open circuit is still there when it is time to probe.
    const idleAfter = Math.max(60_000, 2 * this.rules.openFor)
    for (let oldest = this.byUse.first; oldest !== undefined; oldest = this.byUse.first) {
      const isOver = this.named > this.max
      if (!isOver && oldest.usedAt > now - idleAfter) return
      const isNeeded = oldest.isBusy || (oldest.circuit.state === "Open" && now < oldest.circuit.probesAt)
      if (isOver || !isNeeded) this.remove(oldest)
      else for (let kept = oldest; kept.parent !== undefined; kept = kept.parent) this.touch(kept, now)
    }
  }

  remove(branch: Branch): void {
    if (!branch.detach()) return
    this.byUse.remove(branch)
    this.notClosed.delete(branch)
    if (branch.name !== undefined) this.named--
  }

  clear(): void {
    while (this.byUse.first !== undefined) this.remove(this.byUse.first)
  }

  private childOf(parent: Branch, name: string | undefined): Branch {
    const child = parent.child(name)
    if (child === undefined && name !== undefined) this.named++
    return child ?? parent.addChild(name, this.rules)
  }

  private touch(branch: Branch, now: number): void {
    branch.usedAt = now
    this.byUse.remove(branch)
    this.byUse.push(branch)
  }
}
