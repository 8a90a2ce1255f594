import { type Claim, PRIORITIES } from "../../kernel/Claim.ts"

/** The levels of one priority. The keys at each send about half as much as those at the next. */
const STEPS = 8

export const LEVELS: number = PRIORITIES.length * STEPS

/** For each priority. A flood of new keys pushes out the light ones, which lose nothing by being forgotten. */
const MAX_KEYS = 1024

const HALF_LIFE = 500

/** Added to both sides of a comparison of counts, as three calls against one is chance and not a heavier key. */
const CHANCE = 8

export type Sender = Pick<Claim, "key" | "rank">

/** The recent calls of each key. Calls with no key count as one key. */
class KeyCounts {
  private readonly counts = new Map<string | undefined, number>()
  private highest = 0
  private halvedAt = -Infinity

  add(key: string | undefined, now: number): void {
    if (Math.abs(now - this.halvedAt) >= HALF_LIFE) {
      this.divide(2 ** (Math.abs(now - this.halvedAt) / HALF_LIFE))
      this.halvedAt = now
    }
    const count = (this.counts.get(key) ?? 0) + 1
    this.counts.set(key, count)
    this.highest = Math.max(this.highest, count)
    while (this.counts.size > MAX_KEYS) this.divide(2)
  }

  /** How many times the key could double its calls before it is the heaviest. */
  lightness(key: string | undefined): number {
    return Math.floor(Math.log2((this.highest + CHANCE) / ((this.counts.get(key) ?? 0) + CHANCE)))
  }

  private divide(by: number): void {
    this.highest /= by
    for (const [key, count] of this.counts) {
      if (count < by) this.counts.delete(key)
      else this.counts.set(key, count / by)
    }
  }
}

/** Ranks calls by priority, and then by how much their key has sent lately. Level 0 starts first and is shed last. */
export class Levels {
  private readonly byRank = PRIORITIES.map(() => new KeyCounts())

  count({ key, rank }: Sender, now: number): void {
    this.byRank[rank].add(key, now)
  }

  of({ key, rank }: Sender): number {
    return rank * STEPS + Math.max(0, STEPS - 1 - this.byRank[rank].lightness(key))
  }
}
