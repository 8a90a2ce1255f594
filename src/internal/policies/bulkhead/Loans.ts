import type { Permit } from "../../admission/Permit.ts"

/**
 * The heavy calls, waiting or running, that found no room under a moving limit. The limit is raised by the greatest of
 * their weights and not by the sum, so a rare one gets in while a flood of them is still held back.
 */
export class Loans {
  private readonly borrowers = new Set<Permit>()
  private readonly countByWeight = new Map<number, number>()
  private greatest = 0

  get permits(): number {
    return this.greatest
  }

  add(permit: Permit): void {
    if (this.borrowers.has(permit)) return
    const { weight } = permit.claim
    this.borrowers.add(permit)
    this.countByWeight.set(weight, (this.countByWeight.get(weight) ?? 0) + 1)
    this.greatest = Math.max(this.greatest, weight)
  }

  remove(permit: Permit): void {
    if (!this.borrowers.delete(permit)) return
    const { weight } = permit.claim
    const count = this.countByWeight.get(weight)! - 1
    if (count > 0) return void this.countByWeight.set(weight, count)
    this.countByWeight.delete(weight)
    if (weight < this.greatest) return
    this.greatest = 0
    for (const other of this.countByWeight.keys()) this.greatest = Math.max(this.greatest, other)
  }
}
