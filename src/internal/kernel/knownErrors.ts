import * as Predicate from "effect/Predicate"
import { parseMillis } from "../options/parse.ts"

/** What an error says about the call that raised it. */
export type Verdict = "answer" | "throttled" | "unsent" | "failure"

/** The verdict on an error that this package knows, and `undefined` for any other. */
export const builtInVerdict = (_error: unknown): Verdict | undefined => undefined

/** The milliseconds that an error asks its caller to wait, or zero. */
export const retryAfterOf = (error: unknown): number =>
  (Predicate.hasProperty(error, "retryAfter") ? parseMillis(error.retryAfter) : undefined) ?? 0
