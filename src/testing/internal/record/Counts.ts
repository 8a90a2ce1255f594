/** Distinct labels in one count. The rest go under "Other". */
const MAX_LABELS = 32

/** How often each label has occurred. */
export class Counts {
  private readonly counts = new Map<string, number>()
  total = 0

  count(label: string, by = 1): void {
    if (by === 0) return
    if (this.counts.size >= MAX_LABELS && !this.counts.has(label)) label = "Other"
    this.counts.set(label, (this.counts.get(label) ?? 0) + by)
    this.total += by
  }

  add(other: Counts): void {
    for (const [label, count] of other.counts) this.count(label, count)
  }

  toRecord(): Record<string, number> {
    return Object.fromEntries(this.counts)
  }
}
