import { Guard } from "effect-bulkhead"

/**
 * Client-side adaptive throttling, from "Handling Overload" in Google's SRE book. Once requests outnumber `k` times the
 * calls that the dependency accepts, the excess is refused here, at random, and never sent.
 */
export const Throttle = Guard.define("throttle", {
  options: {
    /** A lower value refuses sooner. */
    k: Guard.number({ default: 2, min: 1 }),
    /** A call's weight falls to about a third in this time. */
    memory: Guard.duration({ default: "2 minutes" })
  },
  reasons: { Throttled: "is holding calls back, as the dependency has accepted few of late" },
  make: ({ k, memory }) => {
    let requests = 0
    let accepts = 0
    let updatedAt: number | undefined

    const age = (now: number) => {
      const weight = Math.exp(((updatedAt ?? now) - now) / memory)
      requests *= weight
      accepts *= weight
      updatedAt = now
    }

    const refusalRate = (now: number) => {
      age(now)
      return Math.max(0, (requests - k * accepts) / (requests + 1))
    }

    // A call counts when it ends, or a burst of calls that are still running would look like calls that had failed.
    const settle = ({ now, verdict }: Guard.Outcome) => {
      if (verdict === "none") return
      age(now)
      requests++
      if (verdict === "success" || verdict === "answer") accepts++
    }

    return {
      decide: (call) => {
        if (call.random() >= refusalRate(call.now)) return Guard.admit(settle)
        requests++
        return Guard.refuse("Throttled", "1 second")
      },
      update: (options) => ({ k, memory } = options),
      gauges: { refusalRate },
      problems: (now) => refusalRate(now) > 0.5 ? ["the throttle refuses most calls"] : []
    }
  }
})
