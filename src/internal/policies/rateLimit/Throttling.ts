import { setNewest } from "../../collections/setNewest.ts"
import { field, MAX_DEPTH } from "../../compartment/knownErrors/chain.ts"
import type { Rules } from "./Rules.ts"

/** The range of a first pause for which the provider named no time. Within it, it is the time between two turns. */
const MIN_GUESS = 100
const MAX_GUESS = 1000

/** A key that pauses everybody again waits this much longer than the others, so that they can show to be served. */
const HEAD_START = 1000

/** How many throttled keys are remembered, and for how long. */
const MAX_KEYS = 1000
const REMEMBER_FOR = 600_000

interface Incident {
  readonly since: number
  /** Other keys have been served since this key was last throttled, so the limit that it met is its own. */
  readonly isOwn: boolean
  heldUntil: number
}

interface Success {
  key: string | undefined
  startedAt: number
}

/** Effect's tag, and the SQLSTATEs of a serialization failure, a deadlock and a lock that is taken. */
const CONFLICTS: ReadonlySet<unknown> = new Set(["SqlError", "40001", "40P01", "55P03"])

/** A database that undoes a transaction counts as `"throttled"`, but says nothing about the rate of calls. */
export const isConflict = (error: unknown, depth = 0): boolean =>
  error !== undefined && depth <= MAX_DEPTH &&
  (["_tag", "code", "sqlState"].some((key) => CONFLICTS.has(field(error, key))) ||
    isConflict(field(error, "cause"), depth + 1))

/** Decides whom a `"throttled"` answer pauses, and for how long. */
export class Throttling {
  /** Least recently throttled first. */
  private readonly keys = new Map<string, Incident>()
  /** The latest success, and the latest with another key. */
  private latest: Success = { key: undefined, startedAt: -Infinity }
  private other: Success = { key: undefined, startedAt: -Infinity }
  private guess = 0
  private guessedAt = -Infinity

  /** Until when the calls with this key alone are paused. */
  heldUntil(key: string | undefined): number {
    return (key === undefined ? undefined : this.keys.get(key)?.heldUntil) ?? -Infinity
  }

  succeeded(key: string | undefined, startedAt: number): void {
    if (key !== this.latest.key) [this.latest, this.other] = [this.other, this.latest]
    this.latest.key = key
    this.latest.startedAt = startedAt
    if (startedAt > this.guessedAt) this.guess = 0
  }

  /** Returns how long everybody has to pause. `asked` is zero if the provider named no time. */
  throttled(rules: Rules, key: string | undefined, asked: number, startedAt: number, now: number): number {
    const millis = Math.min(asked || this.nextGuess(rules, startedAt, now), rules.maxPause)
    if (key === undefined || millis === 0) return millis
    let incident = this.keys.get(key)
    // A call that was under way already belongs to the same incident.
    if (incident === undefined || startedAt > incident.since) {
      const before = incident !== undefined && now - incident.since < REMEMBER_FOR ? incident : undefined
      const { startedAt: servedAt } = this.latest.key === key ? this.other : this.latest
      const isOwn = before !== undefined && servedAt > before.since
      const heldUntil = before === undefined || isOwn ? -Infinity : now + millis + Math.min(millis, HEAD_START)
      incident = { since: now, isOwn, heldUntil }
    }
    setNewest(this.keys, key, incident, MAX_KEYS)
    if (!incident.isOwn) return millis
    incident.heldUntil = Math.max(incident.heldUntil, now + millis)
    return 0
  }

  /** It doubles while the calls that follow a pause are throttled too. */
  private nextGuess({ maxPause, quotas: [calls] }: Rules, startedAt: number, now: number): number {
    if (this.guess > 0 && startedAt <= this.guessedAt) return this.guess
    const first = Math.min(Math.max(calls.window / calls.limit, MIN_GUESS), MAX_GUESS)
    this.guessedAt = now
    // A whole window empties the provider's count, so a longer guess would gain nothing.
    return this.guess = Math.max(first, Math.min(this.guess * 2, calls.window, maxPause))
  }
}
