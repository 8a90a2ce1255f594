import * as Schema from "effect/Schema"
import type { Kind } from "../../compartment/Registry.ts"
import { counter, gauge } from "../../compartment/series.ts"
import type { Breaker } from "./Breaker.ts"

const State = Schema.Literals(["Closed", "Open", "HalfOpen", "ForcedOpen"])

const CircuitStats = Schema.Struct({
  closed: Schema.Int,
  open: Schema.Int,
  halfOpen: Schema.Int,
  /** The five that have refused the most calls since they were last closed. */
  worst: Schema.Array(Schema.Struct({
    key: Schema.optionalKey(Schema.String),
    partition: Schema.optionalKey(Schema.String),
    state: State,
    rejected: Schema.Int
  }))
})

export const BreakerStats = Schema.Struct({
  state: State,
  /** Calls in the window or, while half-open, probes that have reported. */
  calls: Schema.Int,
  failures: Schema.Int,
  slowCalls: Schema.Int,
  failureRate: Schema.Finite,
  slowCallRate: Schema.Finite,
  /** Totals since the breaker was made. */
  rejected: Schema.Int,
  opened: Schema.Int,
  /** Those of keys and partitions, while there are any. */
  circuits: Schema.optionalKey(CircuitStats)
})

const WORST = 5

const circuitsOf = ({ branches, now }: Breaker): typeof CircuitStats.Type => {
  const time = now()
  branches.evict(time)
  const troubled = [...branches.troubled]
  for (const { circuit } of troubled) circuit.advance(time)
  const open = troubled.filter(({ circuit }) => circuit.state === "Open").length
  return {
    closed: branches.size - troubled.filter(({ name }) => name !== undefined).length,
    open,
    halfOpen: troubled.length - open,
    worst: troubled.sort((a, b) => b.refused - a.refused).slice(0, WORST)
      .map(({ circuit, label, refused }) => ({ ...label, state: circuit.state, rejected: refused }))
  }
}

/** Those of the dependency's own circuit. */
export const ownStatsOf = (breaker: Breaker): typeof BreakerStats.Type => {
  const { circuit } = breaker.root
  circuit.advance(breaker.now())
  const { calls, failures, slowCalls } = circuit.counts
  return {
    state: circuit.state,
    calls,
    failures,
    slowCalls,
    failureRate: calls && failures / calls,
    slowCallRate: calls && slowCalls / calls,
    rejected: breaker.refusals.total,
    opened: breaker.opened
  }
}

export const statsOf = (breaker: Breaker): typeof BreakerStats.Type => {
  const circuits = circuitsOf(breaker)
  return { ...ownStatsOf(breaker), ...circuits.closed + circuits.worst.length > 0 && { circuits } }
}

const PROBLEMS = {
  Closed: [],
  Open: ["the circuit breaker is open"],
  HalfOpen: ["the circuit breaker is half-open"],
  ForcedOpen: ["the circuit breaker was forced open"]
}

const RATIO = { unit: "1" }

export const breakerKind: Kind<Breaker> = {
  id: "breaker",
  series: () => [
    ...State.literals.map((state) =>
      gauge("breaker.state", "1 for the present state", (b: Breaker) => Number(ownStatsOf(b).state === state), {
        state
      })
    ),
    ...([["Closed", "closed"], ["Open", "open"], ["HalfOpen", "halfOpen"]] as const).map(([state, field]) =>
      gauge("breaker.circuits", "Circuits of keys and partitions", (b: Breaker) => circuitsOf(b)[field], { state })
    ),
    gauge("breaker.failure.ratio", "Share of the window that failed", (b) => ownStatsOf(b).failureRate, RATIO),
    gauge("breaker.slow_call.ratio", "Share of the window that was slow", (b) => ownStatsOf(b).slowCallRate, RATIO),
    counter("breaker.rejections", "Calls that the breaker refused", (breaker) => breaker.refusals.total),
    counter("breaker.openings", "Times that the breaker opened by itself", (breaker) => breaker.opened)
  ],
  status: (source) => {
    const breaker = statsOf(source)
    const troubled = (breaker.circuits?.open ?? 0) + (breaker.circuits?.halfOpen ?? 0)
    const parts = troubled > 0 ? [`circuits of keys or partitions that are not closed: ${troubled}`] : []
    const { degradedFor } = source
    return {
      ...source.ownReporter?.status,
      breaker,
      problems: [...PROBLEMS[breaker.state], ...parts],
      ...degradedFor !== undefined && { degradedFor }
    }
  }
}
