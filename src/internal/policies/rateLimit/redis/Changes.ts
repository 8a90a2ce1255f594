import type { Quota } from "../Rules.ts"

interface Correction {
  readonly id: string
  /** For a refund, when its cost was taken, by the store's clock. */
  readonly takenAt: number
  change: number
}

/** What Redis has yet to hear. It has at most one charge for each quota, and one refund for each batch that ran. */
export class Changes {
  private readonly corrections = new Map<string, Correction>()
  private pausedUntil = -Infinity

  get isEmpty(): boolean {
    return this.corrections.size === 0 && this.pausedUntil === -Infinity
  }

  correct(id: string, change: number, takenAt: number): void {
    const key = `${change > 0 ? "+" : takenAt} ${id}`
    const known = this.corrections.get(key)
    if (known === undefined) this.corrections.set(key, { id, takenAt, change })
    else known.change += change
  }

  pause(until: number): void {
    this.pausedUntil = Math.max(this.pausedUntil, until)
  }

  /** Takes back changes that were sent. If Redis may have made them, a second refund would break the limit. */
  restore(sent: Changes, mayHaveRun: boolean): void {
    this.pause(sent.pausedUntil)
    for (const { change, id, takenAt } of sent.corrections.values()) {
      if (change > 0 || !mayHaveRun) this.correct(id, change, takenAt)
    }
  }

  encode(quotas: ReadonlyArray<Quota>, now: number): { pause: number; corrections: Array<Array<number>> } {
    return {
      pause: Math.max(0, this.pausedUntil - now),
      corrections: [...this.corrections.values()].flatMap(({ change, id, takenAt }) => {
        const index = quotas.findIndex((quota) => quota.id === id)
        return index < 0 ? [] : [[index, change, takenAt]]
      })
    }
  }
}
