import { Histogram, type Traffic } from "../../../internal/extension/telemetry.ts"
import type { Card, Measure } from "./view.ts"

export const STEP = 2000

/** Five minutes, in 3.6 KB for each name. */
const POINTS = 150

/** "Lately" is this many points. Fewer would make the cards change places all the time. */
const RECENT = 10

const OUTCOMES = ["succeeded", "failed", "refused", "interrupted"] as const
const MEASURES: ReadonlyArray<Measure> = [...OUTCOMES, "mean", "p99"]

type Durations = ReturnType<typeof Histogram.stateOf>

const NO_DURATIONS = Histogram.stateOf([])

/** A total that has fallen belongs to a policy that was made anew. */
const growth = (before: number, after: number): number => after < before ? after : after - before

/** In milliseconds. The percentile is the upper bound of its bucket. */
const latencyBetween = (before: Durations, after: Durations): readonly [mean: number, p99: number] => {
  const from = after.count < before.count ? NO_DURATIONS : before
  const calls = after.count - from.count
  const [bound] = after.buckets.find(([, within], bucket) => within - from.buckets[bucket][1] >= calls * 0.99)!
  return [Math.max(0, after.sum - from.sum) * 1000 / calls, Math.min(bound, after.max) * 1000]
}

const rounded = (value: number): number | null => Number.isNaN(value) ? null : Number(value.toPrecision(3))

/** The points of one name, in a ring. */
class Track {
  private readonly values = new Float32Array(POINTS * MEASURES.length).fill(NaN)
  private counts: Traffic["counts"] = { succeeded: 0, failed: 0, refused: 0, interrupted: 0 }
  private durations = NO_DURATIONS
  private timedBy: Histogram | undefined = undefined
  private spent: Array<{ readonly at: number; readonly spent: NonNullable<Traffic["spent"]> }> = []

  /** Without `seconds` since the last reading, it only notes the totals to count from. */
  record({ counts, durations, spent }: Traffic, point: number, at: number, seconds: number = NaN): void {
    const row = point % POINTS * MEASURES.length
    OUTCOMES.forEach((key, index) => this.values[row + index] = growth(this.counts[key], counts[key]) / seconds)
    this.counts = counts
    // After a change of mode another histogram times the calls, and the two cannot be compared.
    const isComparable = (this.timedBy ?? durations[0]) === durations[0]
    const hasEnded = durations.reduce((sum, { count }) => sum + count, 0) !== this.durations.count
    const latest = hasEnded || !isComparable ? Histogram.stateOf(durations) : this.durations
    const isTimed = isComparable && hasEnded && latest.count > 0 && seconds > 0
    this.timedBy = durations[0]
    this.values.set(isTimed ? latencyBetween(this.durations, latest) : [NaN, NaN], row + OUTCOMES.length)
    this.durations = latest
    if (spent !== undefined) this.spent = [...this.spent.slice(-RECENT), { at, spent }]
  }

  at(point: number, measure: Measure): number {
    return this.values[point % POINTS * MEASURES.length + MEASURES.indexOf(measure)]
  }

  get spending(): Card["spending"] {
    if (this.spent.length < 2) return undefined
    const [first, last] = [this.spent[0], this.spent.at(-1)!]
    const rate = (before: number, after: number) => Math.max(0, after - before) * 1000 / (last.at - first.at)
    const quotas = Object.entries(last.spent.quotas)
      .map(([name, { spent }]) => [name, rate(first.spent.quotas[name]?.spent ?? 0, spent)])
    return { calls: rate(first.spent.calls, last.spent.calls), quotas: Object.fromEntries(quotas) }
  }
}

/** The last minutes of every live name. One that closes is forgotten. */
export class History {
  /** Of each point that is kept, oldest first, in milliseconds since 1970. */
  readonly times: Array<number> = []
  private readonly tracks = new Map<string, Track>()
  private next = 0
  private readAt: number | undefined = undefined

  /** `monotonic` gives the rates, which a wall clock that is set back would spoil. */
  record(traffic: ReadonlyMap<string, Traffic>, time: number, monotonic: number): void {
    const seconds = this.readAt === undefined ? undefined : (monotonic - this.readAt) / 1000
    for (const name of this.tracks.keys()) if (!traffic.has(name)) this.tracks.delete(name)
    for (const [name, totals] of traffic) {
      let track = this.tracks.get(name)
      if (track === undefined) this.tracks.set(name, track = new Track())
      track.record(totals, this.next, monotonic, seconds)
    }
    this.readAt = monotonic
    this.next++
    if (this.times.push(time) > POINTS) this.times.shift()
  }

  /** Whether calls have ended lately, and the shares of them that failed and that were refused. */
  latelyOf(name: string): { readonly isBusy: boolean; readonly failed: number; readonly refused: number } {
    const track = this.tracks.get(name)
    const sum = (measure: Measure): number => {
      let total = 0
      for (let point = Math.max(0, this.next - RECENT); point < this.next; point++) {
        total += track?.at(point, measure) || 0
      }
      return total
    }
    const [failed, refused] = [sum("failed"), sum("refused")]
    const all = failed + refused + sum("succeeded")
    return { isBusy: all > 0, failed: all && failed / all, refused: all && refused / all }
  }

  of(name: string): Pick<Card, "history" | "spending"> {
    const track = this.tracks.get(name)
    if (track === undefined) return { history: undefined, spending: undefined }
    const first = this.next - this.times.length
    const series = MEASURES.map((measure) => [measure, this.times.map((_, i) => rounded(track.at(first + i, measure)))])
    return { history: Object.fromEntries(series), spending: track.spending }
  }
}
