import { Guard } from "effect-bulkhead"
import type { Dice } from "../dice.ts"
import { type Limits, WINDOW } from "./Upstream.ts"

/** A user's guard that limits running calls, by `release`. */
const Seats = Guard.define("seats", {
  options: { limit: Guard.number({ default: 1 }) },
  reasons: { NoSeat: "has no seat" },
  make: ({ limit }) => {
    let active = 0
    return {
      decide: ({ waited }) => {
        if (active >= limit) return waited < 10 ? Guard.wait(4) : Guard.refuse("NoSeat")
        active++
        return Guard.admit({ release: () => active-- })
      },
      update: (options) => ({ limit } = options),
      gauges: { active: () => active }
    }
  }
})

/** The work fails with the name of its verdict. */
export const classify = (error: unknown) =>
  (["answer", "throttled", "unsent"] as const).find((verdict) => verdict === (error as { _tag?: string })._tag)

/** `Control` takes no small number for a duration, as it may be meant as seconds. */
const millis = (count: number) => `${count} millis`

const rollShape = ({ oneIn }: Dice) => ({
  timeout: !oneIn(3),
  rateLimit: !oneIn(3),
  quotas: !oneIn(3),
  bulkhead: !oneIn(4),
  perKey: oneIn(2),
  partitions: oneIn(3),
  adaptive: oneIn(4),
  guard: oneIn(3),
  breaker: oneIn(2),
  shed: oneIn(2),
  switches: oneIn(2)
})

/** Chooses the policies of a compartment. Each `roll` then gives them new numbers, and says what those promise. */
export const compartmentOf = (dice: Dice) => {
  const { int, oneIn, pick } = dice
  const has = rollShape(dice)
  const queue = () => ({ size: pick([0, 3, 30, 300]), maxWait: millis(pick([5, 60, 400, 3000])) })
  const window = () => pick([WINDOW, WINDOW, 2 * WINDOW])
  const roll = () => {
    const limits: Limits = {
      mode: has.switches ? pick(["enforce", "enforce", "observe", "off"]) : "enforce",
      permits: has.bulkhead ? int(3, 16) : Infinity,
      perKey: has.bulkhead && has.perKey ? int(3, 5) : Infinity,
      small: has.bulkhead && has.partitions ? int(1, 3) : Infinity,
      seats: has.guard ? int(2, 12) : Infinity,
      calls: has.rateLimit ? int(5, 60) : Infinity,
      tokens: has.rateLimit && has.quotas ? int(15, 400) : Infinity
    }
    const options = {
      mode: limits.mode,
      ...has.timeout && { timeout: { duration: millis(pick([8, 30, 200])), abandon: oneIn(2) } },
      ...has.rateLimit && {
        rateLimit: {
          limit: limits.calls,
          window: window(),
          queue: queue(),
          maxPause: millis(pick([0, 20, 200])),
          ...has.quotas && { quotas: { tokens: { limit: limits.tokens, window: window() } } }
        }
      },
      ...has.bulkhead && {
        bulkhead: {
          limit: has.adaptive ? { min: 1, initial: int(1, 3), max: limits.permits } : limits.permits,
          queue: queue(),
          ...has.perKey && { perKey: { limit: limits.perKey } },
          ...has.partitions && { partitions: { small: { max: limits.small }, reserved: { reserved: int(0, 2) } } }
        }
      },
      ...has.breaker && { breaker: { openFor: millis(pick([10, 100])), failureRate: pick([0.3, 0.8]) } }
    }
    return { limits, options }
  }
  /** The options that only code can give. */
  const inCode = ({ seats }: Limits) => ({
    classify,
    ...has.guard && { guards: [Seats({ limit: seats })] },
    ...has.shed && { shed: {} }
  })
  return { has, roll, inCode }
}

/** The same for the policies that span a call's attempts. */
export const repeatsOf = ({ int, oneIn, pick }: Dice) => {
  const has = { retry: !oneIn(4), hedge: oneIn(2), deadline: oneIn(2) }
  return () => ({
    drain: millis(pick([0, 10, 500])),
    ...has.retry && { retry: { times: int(1, 3), baseDelay: millis(pick([1, 20])) } },
    ...has.hedge && { hedge: { delay: millis(pick([2, 15])) } },
    ...has.deadline && { deadline: { duration: millis(pick([25, 150, 2000])), abandon: oneIn(2) } }
  })
}
