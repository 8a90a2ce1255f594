import * as Equal from "effect/Equal"
import type { BreakerState as State } from "../../compartment/Event.ts"
import { type CallWindow, type Counts, CountWindow, TimeWindow } from "./windows.ts"

export type { State }

/** The thresholds of a circuit. Many circuits share one of these. */
export interface Rules {
  /** A number of calls, or milliseconds. */
  readonly window: { readonly calls: number } | { readonly duration: number }
  readonly minimumCalls: number
  readonly failureRate: number
  readonly slowCallRate: number
  readonly probes: number
  readonly openFor: number
}

export interface Owner {
  /** Asked when the calls of a closed circuit are bad enough to open it. */
  mayOpen(): boolean
  changed(from: State, to: State, manual: boolean): void
}

/** Proof of admission. It counts only in the period that issued it, and every change of state starts a new period. */
export interface Pass {
  readonly period: number
  readonly issuedAt: number
}

const FIRST_PASS: Pass = { period: 0, issuedAt: 0 }
const NO_CALLS: Counts = { calls: 0, failures: 0, slowCalls: 0 }

const windowOf = ({ window }: Rules): CallWindow =>
  "calls" in window ? new CountWindow(window.calls) : new TimeWindow(window.duration)

/**
 * The breaker's state machine. It moves only when it is used or read, and is told the time.
 *
 *     Closed ── too many bad calls ──▶ Open ── after openFor ──▶ HalfOpen ── good probes ──▶ Closed
 *                                       ▲───────── bad probes ──────┘          ForcedOpen: only when told
 */
export class Circuit {
  private current: State = "Closed"
  private openMillis: number
  private openedAt = 0
  private lastEvidence = NO_CALLS
  private rules: Rules
  private readonly owner: Owner
  private window: CallWindow
  /** While half-open: the probes that have reported, and those that hold a slot, oldest first. */
  private probing: { readonly reported: CountWindow; readonly pending: Set<Pass> } | undefined = undefined
  private pass = FIRST_PASS

  constructor(rules: Rules, owner: Owner) {
    this.rules = rules
    this.owner = owner
    this.window = windowOf(rules)
    this.openMillis = rules.openFor
  }

  get state(): State {
    return this.current
  }

  get counts(): Counts {
    return this.probing?.reported ?? this.window
  }

  /** The calls that last opened the circuit. */
  get evidence(): Counts {
    return this.lastEvidence
  }

  /** How long the present or latest opening lasts. The owner may set it anew when the circuit opens. */
  get openFor(): number {
    return this.openMillis
  }

  set openFor(millis: number) {
    this.openMillis = millis
  }

  get probesAt(): number {
    return this.openedAt + this.openMillis
  }

  /** Whether the calls so far would open the circuit, if there were enough of them. */
  get looksBad(): boolean {
    const { calls, failures, slowCalls } = this.counts
    return failures / calls >= this.rules.failureRate || slowCalls / calls >= this.rules.slowCallRate
  }

  advance(now: number): void {
    if (this.current === "Open" && now >= this.probesAt) this.moveTo("HalfOpen")
    this.window.advance(now)
  }

  /** A closed circuit does not look at `now`. */
  admit(now: number): Pass | undefined {
    if (this.current === "Closed") return this.pass
    this.advance(now)
    if (this.probing === undefined) return undefined
    const { pending, reported } = this.probing
    // A probe that stays silent gives up its slot, but not its vote.
    for (const probe of pending) {
      if (now < probe.issuedAt + this.openMillis) break
      pending.delete(probe)
    }
    if (pending.size + reported.calls >= this.rules.probes) return undefined
    const probe = { period: this.pass.period, issuedAt: now }
    pending.add(probe)
    return probe
  }

  /** `now` is asked for only when it matters, which it does not for most calls. */
  record(pass: Pass, failed: boolean, slow: boolean, now: () => number): void {
    if (pass.period !== this.pass.period) return
    const { probing } = this
    const window = probing?.reported ?? this.window
    probing?.pending.delete(pass)
    window.record(failed, slow, window instanceof TimeWindow ? now() : 0)
    this.judge(now)
  }

  /** Keeps its state and its calls. A new `openFor` holds for the present opening too. */
  update(rules: Rules, now: number): void {
    const before = this.rules
    this.rules = rules
    if (rules.openFor !== before.openFor) this.openMillis = rules.openFor
    if (!Equal.equals(rules.window, before.window)) {
      const window = windowOf(rules)
      this.window.handOver(window, now)
      this.window = window
    }
    if (this.probing === undefined || rules.probes === before.probes) return
    const reported = new CountWindow(rules.probes)
    this.probing.reported.handOver(reported, now)
    this.probing = { ...this.probing, reported }
    // Enough probes may have reported already, and then no further one would be let in to decide.
    this.judge(() => now)
  }

  open(now: number): void {
    this.openedAt = now
    this.moveTo("Open")
  }

  forgetCalls(): void {
    this.window.clear()
  }

  /** The call says nothing about the dependency. */
  ignore(pass: Pass): void {
    this.probing?.pending.delete(pass)
  }

  moveTo(state: State, manual = false): void {
    const from = this.current
    this.current = state
    this.pass = { period: this.pass.period + 1, issuedAt: 0 }
    this.window.clear()
    this.probing = state === "HalfOpen"
      ? { reported: new CountWindow(this.rules.probes), pending: new Set() }
      : undefined
    if (from !== state) this.owner.changed(from, state, manual)
  }

  private judge(now: () => number): void {
    const { probing } = this
    const { calls, failures, slowCalls } = this.counts
    if (calls < (probing === undefined ? this.rules.minimumCalls : this.rules.probes)) return
    if (this.looksBad && (probing !== undefined || this.owner.mayOpen())) {
      this.lastEvidence = { calls, failures, slowCalls }
      this.open(now())
    } else if (probing !== undefined) this.moveTo("Closed")
  }
}
