import { Effect } from "effect"
import { RateLimit } from "effect-bulkhead"

export const queue = { size: 1000, maxWait: "1 hour" } as const

/** Plenty of calls, and 100 tokens a second. */
export const tokenLimit = (settings: Partial<Omit<RateLimit.Options, "quotas">> = {}) =>
  RateLimit.make({
    name: "llm",
    limit: 1000,
    window: "1 second",
    quotas: { tokens: { limit: 100, window: "1 second" } },
    ...settings
  })

export const spending = (limit: RateLimit.RateLimit<string, "tokens">, tokens: number, used?: number) =>
  limit.with({ cost: { tokens } })(used === undefined ? Effect.void : RateLimit.report({ tokens: used }))

/** The most that any stretch of `window` holds. */
export const busiest = (times: ReadonlyArray<number>, window: number, amounts?: ReadonlyArray<number>): number =>
  Math.max(
    ...times.map((from) =>
      times.reduce((sum, at, index) => sum + (at >= from && at < from + window - 0.01 ? amounts?.[index] ?? 1 : 0), 0)
    )
  )

/** Seeded numbers from 0 up to 1. */
export const random = (seed: number) => () => (seed = (seed * 48_271) % 2_147_483_647) / 2_147_483_647
