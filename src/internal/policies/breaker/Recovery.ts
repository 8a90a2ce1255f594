import type { Circuit, Pass } from "./Circuit.ts"
import { STREAK } from "./Outage.ts"

/** The first trial of an opening follows this many refusals, the second twice as many more, and so on. */
const TRIAL_GAP = 50

/** Belongs to no period of the circuit, which so never counts it. */
const TRIAL: Pass = { period: -1, issuedAt: 0 }

/** The circuit at the end of a call's path. */
export interface Tip {
  /** Its last call went well, and so did most before it. */
  readonly isHealthy: boolean
}

/**
 * Picks the calls that test a circuit which many keys or partitions share, for one period of being open or half-open.
 * The first callers may all be dead keys, and the opening itself may have come from a run of those, so first come,
 * first served could shut the healthy ones out for good.
 */
export class Recovery {
  /** Some calls were succeeding when it opened, so one more success is no reason to close it early. */
  readonly expectsSuccesses: boolean
  private readonly circuit: Circuit
  private readonly probedAt = new Map<Tip, number>()
  private readonly failed = new Set<Tip>()
  private healthyTrials = 0
  private otherTrials = 0
  private refusals = 0

  constructor(circuit: Circuit, expectsSuccesses: boolean) {
    this.expectsSuccesses = expectsSuccesses
    this.circuit = circuit
  }

  admit(tip: Tip, now: number): Pass | undefined {
    const { circuit } = this
    if (circuit.state === "Open") return this.isTrial(tip) ? TRIAL : undefined
    if (now < (this.probedAt.get(tip) ?? -Infinity) + circuit.openFor) return undefined
    const pass = circuit.admit(now)
    if (pass !== undefined) this.probedAt.set(tip, now)
    return pass
  }

  /** The call said nothing, so its key may probe again. */
  ignore(tip: Tip): void {
    this.probedAt.delete(tip)
  }

  /** Returns whether enough of the `tips` in use have failed a probe for the circuit to open again. */
  recordBadProbe(tip: Tip, tips: number): boolean {
    return this.failed.add(tip).size >= Math.min(STREAK, Math.max(2, tips))
  }

  private isTrial(tip: Tip): boolean {
    if (tip.isHealthy && this.healthyTrials++ < STREAK) return true
    if (++this.refusals <= TRIAL_GAP * (this.otherTrials + 1)) return false
    this.refusals = 0
    this.otherTrials++
    return true
  }
}
