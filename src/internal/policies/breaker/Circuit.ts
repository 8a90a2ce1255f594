import { type Counts, CountWindow, TimeWindow, type Window } from "./windows.ts"

export type State = "Closed" | "Open" | "HalfOpen" | "ForcedOpen"

export interface CircuitOptions {
  readonly window?: { readonly calls?: number | undefined; readonly duration?: number | undefined } | undefined
  readonly minimumCalls?: number | undefined
  readonly failureRate?: number | undefined
  readonly slowCall?: { readonly rate: number } | undefined
  readonly probes?: number | undefined
}

/** Proof of admission. It counts only in the period that issued it, and every change of state starts a new period. */
export interface Ticket {
  readonly period: number
  readonly issuedAt: number
}

/** The breaker's state machine. It moves only when it is used or read, and is told the time. */
export class Circuit {
  state: State = "Closed"
  /** How long the present or latest opening lasts. The owner may set it anew when the circuit opens. */
  openFor: number
  openedAt = 0
  /** The calls that last opened the circuit. */
  evidence: Counts = { calls: 0, failures: 0, slowCalls: 0 }
  readonly probes: number
  private readonly minimumCalls: number
  private readonly failureRate: number
  private readonly slowCallRate: number
  private readonly window: Window
  private readonly probeWindow: Window
  private readonly onChange: (from: State, to: State, manual: boolean) => void
  /** Probes that hold a slot, oldest first. */
  private readonly pending = new Set<Ticket>()
  private ticket: Ticket = { period: 0, issuedAt: 0 }

  constructor(options: CircuitOptions, openFor: number, onChange: Circuit["onChange"]) {
    const { calls = 100, duration } = options.window ?? {}
    this.window = duration === undefined ? new CountWindow(calls) : new TimeWindow(duration)
    // A count window smaller than the minimum could never open the circuit.
    this.minimumCalls = Math.min(options.minimumCalls ?? 20, duration === undefined ? calls : Infinity)
    this.failureRate = options.failureRate ?? 0.5
    this.slowCallRate = options.slowCall?.rate ?? Infinity
    this.probes = options.probes ?? 3
    this.probeWindow = new CountWindow(this.probes)
    this.openFor = openFor
    this.onChange = onChange
  }

  get counts(): Counts {
    return this.state === "HalfOpen" ? this.probeWindow : this.window
  }

  advance(now: number): void {
    if (this.state === "Open" && now >= this.openedAt + this.openFor) this.moveTo("HalfOpen")
    this.window.advance(now)
  }

  /** A closed circuit does not look at `now`. */
  admit(now: number): Ticket | undefined {
    if (this.state === "Closed") return this.ticket
    this.advance(now)
    if (this.state !== "HalfOpen") return undefined
    // A probe that stays silent gives up its slot, but not its vote.
    for (const probe of this.pending) {
      if (now < probe.issuedAt + this.openFor) break
      this.pending.delete(probe)
    }
    if (this.pending.size + this.probeWindow.calls >= this.probes) return undefined
    const probe = { period: this.ticket.period, issuedAt: now }
    this.pending.add(probe)
    return probe
  }

  /** `now` is asked for only when it matters, which it does not for most calls. */
  record(ticket: Ticket, failed: boolean, slow: boolean, now: () => number): void {
    if (ticket.period !== this.ticket.period) return
    const probing = this.state === "HalfOpen"
    const window = probing ? this.probeWindow : this.window
    if (probing) this.pending.delete(ticket)
    window.record(failed, slow, window instanceof TimeWindow ? now() : 0)
    const { calls, failures, slowCalls } = window
    if (calls < (probing ? this.probes : this.minimumCalls)) return
    if (failures / calls >= this.failureRate || slowCalls / calls >= this.slowCallRate) {
      this.evidence = { calls, failures, slowCalls }
      this.openedAt = now()
      this.moveTo("Open")
    } else if (probing) this.moveTo("Closed")
  }

  /** The call says nothing about the dependency. */
  ignore(ticket: Ticket): void {
    this.pending.delete(ticket)
  }

  moveTo(state: State, manual = false): void {
    const from = this.state
    this.state = state
    this.ticket = { period: this.ticket.period + 1, issuedAt: 0 }
    this.window.clear()
    this.probeWindow.clear()
    this.pending.clear()
    if (from !== state) this.onChange(from, state, manual)
  }
}
