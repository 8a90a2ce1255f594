/**
 * When requests arrive. The loop is open: they come on time however slow the earlier ones are.
 *
 * @module
 */
import type * as Duration from "effect/Duration"
import * as Schema from "effect/Schema"
import { checkNow } from "../internal/options/check.ts"
import * as F from "../internal/options/fields.ts"
import * as O from "./internal/options.ts"

/** A pattern of arrivals. To replay a trace of your own, return its times. */
export interface Arrivals {
  /** Milliseconds from the start of the pattern, in order. `random` draws from [0, 1). */
  readonly times: (random: () => number) => Iterable<number>
}

const Rate = Schema.Struct({ perSecond: O.numberFrom(0, 1_000_000) })

/** Evenly spaced. A rate of 0 is silence. */
export const steady = (perSecond: number): Arrivals => {
  const rate = checkNow("Arrivals.steady", Rate, { perSecond }).perSecond
  return {
    *times() {
      if (rate > 0) { for (let index = 0;; index++) yield index * 1000 / rate }
    }
  }
}

/** Independent of each other, as from many users. */
export const poisson = (perSecond: number): Arrivals => {
  const rate = checkNow("Arrivals.poisson", Rate, { perSecond }).perSecond
  return {
    *times(random) {
      if (rate > 0) { for (let at = 0;;) yield at -= Math.log(1 - random()) * 1000 / rate }
    }
  }
}

const Bursts = Schema.Struct({ size: F.whole(1, 100_000), every: F.finiteDuration })

/** `size` requests at the same instant, from the start and again after each `every`. */
export const bursts = (options: { readonly size: number; readonly every: Duration.Input }): Arrivals => {
  const { every, size } = checkNow("Arrivals.bursts", Bursts, options)
  return {
    *times() {
      for (let index = 0;; index++) yield Math.floor(index / size) * every
    }
  }
}
