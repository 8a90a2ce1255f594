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
  /** Default: `"sliding-window"`, under which no window ever holds more than its limit. */
  algorithm: Schema.optional(F.oneOf("sliding-window", "token-bucket", "fixed-window")),
  /** How long a call may take to reach the provider, in a sliding window. Default: 2% of the window, up to 1 second. */
  margin: Schema.optional(finiteOrZero),
  /** The longest that one `"throttled"` answer pauses the callers. Zero never does. Default: 1 minute. */
  maxPause: Schema.optional(finiteOrZero),
  /** Without one, a call that has no turn is refused at once. */
  queue: Schema.optional(queue)
})

export const options = F.extend({ name: F.name, ...classifierFields }, settings)
