/**
 * How long calls take. Wherever a latency is expected, a plain duration means a constant one.
 *
 * @module
 */
import type * as Duration from "effect/Duration"
import * as Schema from "effect/Schema"
import { checkNow } from "../internal/options/check.ts"
import * as F from "../internal/options/fields.ts"
import * as O from "./internal/options.ts"

/** A distribution. To define your own, turn draws from [0, 1) into milliseconds. */
export interface Latency {
  readonly sample: (random: () => number) => number
}

/** A distribution, or a constant duration. `"Infinity"` is a call that hangs. */
export type Input = Latency | Duration.Input

/** The 99th percentile of the standard normal distribution. */
const Z99 = 2.326347874

/** Always the same. */
export const constant = (duration: Duration.Input): Latency => checkNow("Latency.constant", O.latency, duration)

/** Memoryless, as queueing theory assumes. */
export const exponential = (mean: Duration.Input): Latency => {
  const millis = checkNow("Latency.exponential", Schema.Struct({ mean: F.finiteDuration }), { mean }).mean
  return { sample: (random) => -millis * Math.log(1 - random()) }
}

const LogNormal = Schema.Struct({ median: F.finiteDuration, p99: F.finiteDuration }).check(
  Schema.makeFilter(({ median, p99 }) =>
    p99 < median ? { path: ["p99"], issue: "expected no less than the median" } : undefined
  )
)

/** The long tail of most real services, from two figures on their dashboard. */
export const lognormal = (options: { readonly median: Duration.Input; readonly p99: Duration.Input }): Latency => {
  const { median, p99 } = checkNow("Latency.lognormal", LogNormal, options)
  const sigma = Math.log(p99 / median) / Z99
  return {
    sample: (random) =>
      median * Math.exp(sigma * Math.sqrt(-2 * Math.log(1 - random())) * Math.cos(2 * Math.PI * random()))
  }
}

const Mixture = Schema.Array(Schema.Struct({ weight: O.numberFrom(0, 1e9), latency: O.latency })).check(
  Schema.makeFilter((parts) => parts.some(({ weight }) => weight > 0) || "expected a part with a weight above zero")
)

/**
 * Each call follows one of the parts, chosen in proportion to their weights.
 *
 * @example
 * Latency.mixture({ weight: 95, latency: "10 millis" }, { weight: 5, latency: Latency.exponential("200 millis") })
 */
export const mixture = (...parts: ReadonlyArray<{ readonly weight: number; readonly latency: Input }>): Latency => {
  const choices = checkNow("Latency.mixture", Mixture, parts).filter(({ weight }) => weight > 0)
  const total = choices.reduce((sum, { weight }) => sum + weight, 0)
  return {
    sample: (random) => {
      let left = random() * total
      return (choices.find(({ weight }) => (left -= weight) < 0) ?? choices[0]).latency.sample(random)
    }
  }
}

const Scaled = Schema.Struct({ latency: O.latency, factor: O.numberFrom(1e-6, 1e6) })

/** The same shape, `factor` times as slow. */
export const scale = (latency: Input, factor: number): Latency => {
  const scaled = checkNow("Latency.scale", Scaled, { latency, factor })
  return { sample: (random) => scaled.latency.sample(random) * scaled.factor }
}
