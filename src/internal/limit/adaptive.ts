import type * as Limit from "../../Limit.ts"

/** Adds one permit for each round of successes, and cuts the limit by a tenth on a timeout. */
export const adaptive = ({ initial, max, min }: Limit.Bounds): Limit.Algorithm => {
  let limit = initial
  return ({ inFlight, outcome }) => {
    if (outcome === "timedOut") limit = Math.max(min, limit * 0.9)
    else if (inFlight * 2 >= limit) limit = Math.min(max, limit + 1 / limit)
    return limit
  }
}
