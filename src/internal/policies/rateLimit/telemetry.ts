import type { Kind } from "../../compartment/Registry.ts"
import { counter, gauge } from "../../compartment/series.ts"
import type { RateLimitStats } from "../../compartment/snapshot.ts"
import type { Pacer } from "./Pacer.ts"

export const statsOf = (pacer: Pacer): typeof RateLimitStats.Type => ({
  limit: pacer.options.limit,
  windowMillis: pacer.options.window,
  queued: pacer.queued,
  admitted: pacer.admitted,
  rejected: Object.values(pacer.rejections).reduce((sum, count) => sum + count)
})

export const rateLimitKind: Kind<Pacer> = {
  id: "rate limit",
  series: ({ rejections }) => [
    gauge("rate_limit.queued", "Calls that wait for a turn", (pacer) => pacer.queued),
    counter("rate_limit.admitted", "Turns given out", (pacer) => pacer.admitted),
    ...(Object.keys(rejections) as Array<keyof typeof rejections>).map((reason) =>
      counter("rate_limit.rejections", "Calls that got no turn", (pacer: Pacer) => pacer.rejections[reason], { reason })
    )
  ],
  status: (pacer) => ({
    rateLimit: statsOf(pacer),
    problems: pacer.storeDown ? ["the rate limit's store did not answer"] : []
  })
}
