import type { CircuitBreaker } from "effect-bulkhead"
import type { Phase, Route } from "./plan.ts"

/** The requests that were due in one phase, whenever they were answered. Times are from when they were due. */
export interface RouteResult {
  readonly requests: number
  readonly successRate: number
  readonly p50: number
  readonly p99: number
  /** How many got each status. 0 is no answer. */
  readonly statuses: Readonly<Record<number, number>>
}

/** The quotes that the shop asked for in one phase. */
export interface DeliveryResult {
  calls: number
  /** Never sent: the bulkhead or the breaker refused them. */
  rejected: number
  /** Timed out, or got no usable answer. */
  failed: number
  /** The most requests that the shop had open at once. */
  peakInFlight: number
  /** The requests that reached the provider, retries included. */
  received: number
  /** The most that the provider worked on at once, including those that the shop had given up. */
  providerPeak: number
}

export interface PhaseResult {
  readonly name: Phase["name"]
  readonly routes: Readonly<Record<Route, RouteResult>>
  /** The share of product pages that had an estimate. */
  readonly estimateRate: number
  readonly delivery: Readonly<DeliveryResult> & { readonly rejectionRate: number }
  /** As the phase ended. The unprotected shop has none. */
  readonly breaker: CircuitBreaker.Stats | undefined
}

export interface IncidentResult {
  readonly protected: boolean
  readonly phases: ReadonlyArray<PhaseResult>
  /** Once every request has been answered. */
  readonly permitsHeld: number
}

export interface Sample {
  readonly millis: number
  readonly status: number
}

export const summarize = (samples: ReadonlyArray<Sample>): RouteResult => {
  const times = samples.map(({ millis }) => millis).sort((a, b) => a - b)
  const percentile = (share: number) => times[Math.ceil(share * times.length) - 1]
  const statuses: Record<number, number> = {}
  for (const { status } of samples) statuses[status] = (statuses[status] ?? 0) + 1
  const requests = samples.length
  return {
    requests,
    successRate: (statuses[200] ?? 0) / requests,
    p50: percentile(0.5),
    p99: percentile(0.99),
    statuses
  }
}
