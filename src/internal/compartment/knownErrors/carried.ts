import { field } from "./chain.ts"

/** On a client's error that stands for a rejection or a timeout, where the types allow no other. It holds that error. */
export const Carried = "~effect-bulkhead/Carried" as const

/** Effect's clients only rename the error of their transport. An application's wrapper may mean something else by it. */
const CLIENT_ERRORS: ReadonlySet<unknown> = new Set(["AiError", "HttpClientError", "RpcClientError", "SqlError"])

/** An `AiError` is the deepest: its reason, the HTTP client's error, and that one's reason. */
const MAX_WRAPPERS = 4

/** The policy's error that a client's error stands for, or else the error itself. */
export const unwrapped = (error: unknown): unknown => {
  if (!CLIENT_ERRORS.has(field(error, "_tag"))) return error
  for (let inner = error, depth = 0; inner !== undefined && depth < MAX_WRAPPERS; depth++) {
    const carried = field(inner, Carried)
    if (carried !== undefined) return carried
    const reason = field(inner, "reason")
    inner = typeof reason === "object" ? reason : field(inner, "cause")
  }
  return error
}
