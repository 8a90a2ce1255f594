import * as Schema from "effect/Schema"
import { queue } from "../../admission/options.ts"
import * as F from "../../options/fields.ts"

export const settings = Schema.Struct({
  /** Calls in each `window`. */
  limit: F.whole(1),
  window: F.duration("that is finite and at least a millisecond", (millis) => millis >= 1 && millis < Infinity),
  /** Default: `"token-bucket"`, which allows a burst of `limit` and then spaces the calls evenly. */
  algorithm: Schema.optional(F.oneOf("token-bucket", "fixed-window")),
  /** Without one, a call that has no turn is refused at once. */
  queue: Schema.optional(queue)
})

export const options = F.extend({ name: F.name }, settings)
