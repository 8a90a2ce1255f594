import * as Schema from "effect/Schema"
import type { Kind } from "../../compartment/Registry.ts"
import { counter, gauge } from "../../compartment/series.ts"
import { Refusals } from "../../kernel/Refusals.ts"
import type { Pacer } from "./Pacer.ts"
import { rateLimitRejection } from "./RateLimitError.ts"

const size = { limit: Schema.Int, windowMillis: Schema.Finite }

export const RateLimitStats = Schema.Struct({
  ...size,
  queued: Schema.Int,
  admitted: Schema.Int,
  rejected: Schema.Int,
  /** Calls that the provider answered with `"throttled"`. */
  throttled: Schema.Int,
  /** `spent` is what this process has taken, less what it has given back. */
  quotas: Schema.Record(Schema.String, Schema.Struct({ ...size, spent: Schema.Finite }))
})

const total = ({ supply }: Pacer, kind: "taken" | "refunded", id: string): number => supply.counts[kind].get(id) ?? 0

export const statsOf = (pacer: Pacer): typeof RateLimitStats.Type => {
  const { counts, rules: { quotas: [calls, ...named] } } = pacer.supply
  return {
    limit: calls.limit,
    windowMillis: calls.window,
    queued: pacer.queued,
    admitted: counts.admitted,
    rejected: pacer.refusals.total,
    throttled: counts.throttled,
    quotas: Object.fromEntries(named.map(({ id, limit, name, window }) => [
      name,
      { limit, windowMillis: window, spent: total(pacer, "taken", id) - total(pacer, "refunded", id) }
    ]))
  }
}

export const rateLimitKind: Kind<Pacer> = {
  id: "rate limit",
  series: ({ supply }) => [
    gauge("rate_limit.queued", "Calls that wait for a turn", (pacer) => pacer.queued),
    counter("rate_limit.admitted", "Turns given out", (pacer) => pacer.supply.counts.admitted),
    counter("rate_limit.throttled", "Calls that the provider throttled", (pacer) => pacer.supply.counts.throttled),
    ...Refusals.series<Pacer>("rate_limit.rejections", "Calls that got no turn", rateLimitRejection.reasons),
    ...supply.rules.quotas.slice(1).flatMap(({ id, name }) => [
      counter<Pacer>("rate_limit.quota.taken", "Taken from a quota", (pacer) => total(pacer, "taken", id), {
        quota: name!
      }),
      counter<Pacer>("rate_limit.quota.refunded", "Given back to a quota", (pacer) => total(pacer, "refunded", id), {
        quota: name!
      })
    ])
  ],
  status: (pacer) => {
    const problem = pacer.supply.account?.problem
    return {
      rateLimit: statsOf(pacer),
      problems: problem === undefined ? [] : [`the rate limit cannot reach its store: ${problem}`]
    }
  }
}
