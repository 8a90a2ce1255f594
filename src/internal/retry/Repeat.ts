import * as Context from "effect/Context"

/**
 * What an adapter knows about the call that it passes to a policy, whatever that policy's options say: `"safe"` is
 * idempotent, and `"never"` is neither retried nor hedged.
 */
export const Repeat: Context.Reference<"safe" | "never" | undefined> = Context.Reference<"safe" | "never" | undefined>(
  "effect-bulkhead/Repeat",
  { defaultValue: () => undefined }
)
