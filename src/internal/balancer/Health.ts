/** Fewer would happen by chance to a busy member that fails one call in ten. */
const FAILURES_TO_EJECT = 5

/** The time between the trial calls of a sick member doubles from the first to the second. Each trial may lose a call. */
const FIRST_REST = 1_000
const LONGEST_REST = 10_000

/** One answer with a wrong `Retry-After` must not take a member out for hours. */
const LONGEST_PAUSE = 300_000

/** What is known of a member fades in about this time, so that one which is avoided gets another chance. */
const MEMORY = 10_000

/** How far one call moves the average latency, and the share of failures. */
const LATENCY_STEP = 0.2
const FAILURE_STEP = 0.05

/** Members that fail more often than this are alike, so that none of them is starved when all are needed. */
const WORST_FAILURE_SHARE = 0.5

/** A member that fails one call in ten counts as twice as slow, and one that fails three as fifteen times. */
const FAILURE_PENALTY = 8

/** The share of its traffic that a member begins a slow start with. */
const FIRST_WEIGHT = 0.1

/**
 * What a member's calls have shown. It is told the time, and never waits.
 *
 *     well ── five failures in a row ──▶ sick ── a trial call succeeds ──▶ warming ── slow start over ──▶ well
 *
 * In any state a `retryAfter` pauses it.
 */
export class Health {
  private readonly slowStart: () => number
  private average: number | undefined = undefined
  private failureShare = 0
  private sampledAt = -Infinity
  private streak = 0
  private denials = 0
  private sickSince: number | undefined = undefined
  private rest = FIRST_REST
  private trialAt = Infinity
  /** When the latest trial was due. */
  private restEndedAt = Infinity
  private resumesAt = -Infinity
  private warmingSince: number
  /** Calls that have started and not answered, and since when none of them has. */
  private unanswered = 0
  private silentSince = 0

  /** `addedAt` is undefined for a member that takes its full share at once. */
  constructor(slowStart: () => number, addedAt: number | undefined) {
    this.slowStart = slowStart
    this.warmingSince = addedAt ?? -Infinity
  }

  get isSick(): boolean {
    return this.sickSince !== undefined
  }

  /** Its latest calls have all been answered with an error, as by a replica that has lost its data or credentials. */
  get onlyDenies(): boolean {
    return this.denials >= FAILURES_TO_EJECT
  }

  get pausedUntil(): number {
    return this.resumesAt
  }

  /** The average time to an answer. Failures only ever raise it. */
  get latency(): number | undefined {
    return this.average
  }

  isWell(now: number): boolean {
    return this.sickSince === undefined && now >= this.resumesAt
  }

  isDueForTrial(now: number): boolean {
    return now >= this.trialAt && now >= this.resumesAt
  }

  /** The share of its traffic that it is ready for. */
  weight(now: number): number {
    const warm = now - this.warmingSince
    const slowStart = this.slowStart()
    return warm >= slowStart ? 1 : Math.max(FIRST_WEIGHT, warm / slowStart)
  }

  /** What one call is expected to cost. As its own record ages, it is taken to be as fast as `usual`. */
  cost(now: number, usual: number): number {
    const trust = this.trust(now)
    const latency = usual + ((this.average ?? usual) - usual) * trust
    // A member that has just hung shows it by its silence, long before the first timeout.
    const silence = this.unanswered === 0 ? 0 : now - this.silentSince
    // Differences of under a millisecond are noise.
    const millis = 1 + Math.max(latency, silence)
    return this.failureShare === 0 ? millis : millis / (1 - this.failureShare * trust) ** FAILURE_PENALTY
  }

  started(now: number): void {
    if (this.unanswered++ === 0) this.silentSince = now
    if (!this.isDueForTrial(now)) return
    this.restEndedAt = this.trialAt
    this.rest = Math.min(LONGEST_REST, this.rest * 2)
    this.trialAt = now + this.rest
  }

  /** A call has its result, or a Stream its first element. */
  answered(startedAt: number, now: number): void {
    this.unanswered--
    this.silentSince = now
    if (this.sickSince !== undefined && startedAt >= this.sickSince) this.recover(now)
    this.sample(now - startedAt, now)
  }

  /** A call has ended with no answer, which would have taken at least this long. */
  gaveNoAnswer(startedAt: number, now: number): void {
    this.unanswered--
    if (now - startedAt > (this.average ?? 0)) this.sample(now - startedAt, now)
  }

  /** `isDenial` is for an error that is an answer, such as "not found". */
  succeeded(isDenial: boolean): void {
    this.denials = isDenial ? this.denials + 1 : 0
    this.streak = 0
    this.failureShare *= 1 - FAILURE_STEP
  }

  failed(now: number): void {
    this.failureShare = Math.min(WORST_FAILURE_SHARE, this.failureShare * this.trust(now) + FAILURE_STEP)
    this.sampledAt = now
    if (++this.streak < FAILURES_TO_EJECT || this.sickSince !== undefined) return
    // One that falls sick again before it is warm goes on from the rest that it had.
    if (this.weight(now) === 1) this.rest = FIRST_REST
    this.sickSince = now
    this.trialAt = now + this.rest
  }

  pause(millis: number, now: number): void {
    this.resumesAt = Math.max(this.resumesAt, now + Math.min(millis, LONGEST_PAUSE))
  }

  private recover(now: number): void {
    // Time in which nobody called counts towards the slow start, or a quiet service would be slow to go back.
    this.warmingSince = Math.min(now, this.restEndedAt)
    this.sickSince = this.average = undefined
    this.trialAt = this.restEndedAt = Infinity
    this.streak = this.failureShare = 0
  }

  private sample(millis: number, now: number): void {
    const trust = this.trust(now)
    const average = this.average ?? millis
    this.average = millis + (average - millis) * trust * (1 - LATENCY_STEP)
    this.failureShare *= trust
    this.sampledAt = now
  }

  private trust(now: number): number {
    return Math.exp((this.sampledAt - now) / MEMORY)
  }
}
