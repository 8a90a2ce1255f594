import type * as Duration from "effect/Duration"
import * as Schedule from "effect/Schedule"
import * as Schema from "effect/Schema"
import { classifierFields } from "../../compartment/Classifier.ts"
import * as F from "../../options/fields.ts"

export const settings = Schema.Struct({
  window: Schema.optional(
    Schema.Struct({
      calls: Schema.optional(F.whole(1, 1_000_000)),
      duration: Schema.optional(
        F.duration("above zero and up to a day", (millis) => millis > 0 && millis <= 86_400_000)
      )
    }).check(
      F.rule(({ calls, duration }) =>
        (calls === undefined) === (duration === undefined) ? ["calls", "either calls or duration"] : undefined
      )
    )
  ),
  /** It never opens on fewer. Default: 20, and at most a count window's size. */
  minimumCalls: Schema.optional(F.whole(1)),
  /** It opens at this share of failures or more. Default: 0.5. */
  failureRate: Schema.optional(F.rate),
  /**
   * It also opens when `rate` of the calls ran for longer than `duration`. Waits for a permit or a turn are left out. A
   * slow call counts even if it is then interrupted.
   */
  slowCall: Schema.optional(Schema.Struct({ duration: F.positiveDuration, rate: F.rate })),
  /** A Schedule gives one delay to each opening in a row, and its last delay stays in force. Default: 30 seconds. */
  openFor: Schema.optional(
    F.field<number | Schedule.Schedule<unknown>, Duration.Input | Schedule.Schedule<unknown>>(
      `a finite duration above zero, such as "30 seconds", or a Schedule`,
      (input) => Schedule.isSchedule(input) ? input as Schedule.Schedule<unknown> : F.valueOf(F.finiteDuration, input)
    )
  ),
  /**
   * The calls that decide, by the same rates, whether it closes again. One that stays silent for `openFor` lets one
   * more in, and still counts if it reports. Default: 3.
   */
  probes: Schema.optional(F.whole(1, 10_000)),
  /**
   * Counts a call as failed when a `Timeout` around the breaker cuts it off. Default: `false`, but `true` in a
   * dependency with a `deadline` and no shorter `timeout`.
   */
  countDeadline: Schema.optional(F.flag),
  /** What has a circuit: each key and partition, or only the whole dependency. Default: both. */
  per: Schema.optional(F.oneOf("key", "dependency")),
  /**
   * The most circuits for keys and partitions. The one used longest ago goes first. Default: 20,000. A circuit that is
   * not open also goes after a minute without a call, or twice a fixed `openFor` if that is longer. Each takes under a
   * kilobyte with a short key.
   */
  maxCircuits: Schema.optional(F.whole(2, 10_000_000)),
  /** Refuses every call for as long as it is true. Default: `false`. */
  forcedOpen: Schema.optional(F.flag),
  ...classifierFields
})

export type Settings = typeof settings.Type

export const DEFAULTS = {
  /** Also the largest that a key or partition gets, as there can be thousands of them. */
  window: { calls: 100 },
  minimumCalls: 20,
  failureRate: 0.5,
  openFor: 30_000,
  probes: 3,
  maxCircuits: 20_000,
  forcedOpen: false
}

export const options = F.extend({ name: F.name }, settings)
