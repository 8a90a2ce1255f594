import type { Kind } from "../../compartment/Registry.ts"
import { counter, gauge } from "../../compartment/series.ts"
import { BreakerStats } from "../../compartment/snapshot.ts"
import type { Breaker } from "./Breaker.ts"

export const statsOf = (breaker: Breaker): typeof BreakerStats.Type => {
  breaker.circuit.advance(breaker.now())
  const { calls, failures, slowCalls } = breaker.circuit.counts
  return {
    state: breaker.circuit.state,
    calls,
    failures,
    slowCalls,
    failureRate: calls && failures / calls,
    slowCallRate: calls && slowCalls / calls,
    rejected: breaker.rejected,
    opened: breaker.opened
  }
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
    ...BreakerStats.fields.state.literals.map((state) =>
      gauge("breaker.state", "1 for the present state", (b: Breaker) => Number(statsOf(b).state === state), { state })
    ),
    gauge("breaker.failure.ratio", "Share of the window that failed", (b) => statsOf(b).failureRate, RATIO),
    gauge("breaker.slow_call.ratio", "Share of the window that was slow", (b) => statsOf(b).slowCallRate, RATIO),
    counter("breaker.rejections", "Calls that the breaker refused", (breaker) => breaker.rejected),
    counter("breaker.openings", "Times that the breaker opened by itself", (breaker) => breaker.opened)
  ],
  status: (source) => {
    const breaker = statsOf(source)
    return { breaker, problems: PROBLEMS[breaker.state] }
  }
}
