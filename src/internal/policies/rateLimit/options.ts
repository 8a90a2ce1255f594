import * as Schema from "effect/Schema"
import { queue } from "../../admission/options.ts"
import { classifierFields } from "../../compartment/Classifier.ts"
import * as F from "../../options/fields.ts"

const window = F.duration("that is finite and at least a millisecond", (millis) => millis >= 1 && millis < Infinity)

const finiteOrZero = F.duration("that is finite, or zero", (millis) => millis >= 0 && millis < Infinity)

export const settings = Schema.Struct({
  /** Calls in each `window`. */
  limit: F.whole(1),
  window,
  /** Further limits by name, such as tokens. A call says what it takes from each with `cost`. */
  quotas: Schema.optional(Schema.Record(Schema.String, Schema.Struct({ limit: F.whole(1), window }))),
  /**
   * Default: `"sliding-window"`, under which no window ever holds more than its limit.
   *
   * The other two suit providers that count that way, and can pass twice `limit` in one window.
   */
  algorithm: Schema.optional(F.oneOf("sliding-window", "token-bucket", "fixed-window")),
  /**
   * How long a call may take to reach the provider, in a sliding window. Default: 2% of the window, up to 1 second.
   *
   * A provider counts a call when it arrives, so its place in the window is kept for this much longer, unless, without
   * Redis, it is answered sooner. The first calls after a quiet spell get ten times the margin, up to 1 second, to
   * connect.
   */
  margin: Schema.optional(finiteOrZero),
  /**
   * The longest that one `"throttled"` answer pauses the callers. Zero never does. Default: 1 minute.
   *
   * The pause is the answer's `retryAfter`. With none it is 0.1 to 1 second, and doubles while it does not help. Then
   * one call goes, and the number doubles each tenth of the pause. A key that is throttled again while others are
   * served pauses only itself. A database conflict pauses nobody.
   */
  maxPause: Schema.optional(finiteOrZero),
  /** Without one, a call that has no turn is refused at once. */
  queue: Schema.optional(queue)
})

export const options = F.extend({ name: F.name, ...classifierFields }, settings)
