import { field, tableOf, type Verdict } from "./chain.ts"
import { responseVerdict, statusVerdict } from "./http.ts"

// Effect's errors, by their tag and the tag of their `reason`. A reason that has no row here is a "failure".

/** Gives the verdict on a wrapped error. */
type Inner = (cause: unknown) => Verdict | undefined

type Judge = (reason: unknown, inner: Inner) => Verdict | undefined

const tagOf = (value: unknown): unknown => field(value, "_tag")

const causeOf: Judge = (reason, inner) => inner(field(reason, "cause"))

const BAD_REQUESTS = tableOf({ answer: ["EncodeError", "InvalidUrlError"] })

const http: Judge = (reason, inner) => {
  const tag = tagOf(reason)
  if (tag === "StatusCodeError") return responseVerdict(field(reason, "request"), field(reason, "response"))
  return tag === "TransportError" ? causeOf(reason, inner) : BAD_REQUESTS.get(tag)
}

const SQL = tableOf({
  answer: ["AuthenticationError", "AuthorizationError", "ConstraintError", "SqlSyntaxError", "UniqueViolation"],
  // The database undid the statement. A StatementTimeoutError may be the client's, while the statement runs on.
  throttled: ["DeadlockError", "LockTimeoutError", "SerializationError"],
  failure: ["StatementTimeoutError"]
})

/**
 * The SQLSTATEs of a subquery with too many rows, of a bad value such as text for a UUID, of a statement after one that
 * aborted its transaction, of a view's check option, and of a procedure's own RAISE, STRICT, ASSERT or SIGNAL.
 */
const SQL_ANSWERS = /^(21000|22\w{3}|25P02|44000|P000\d|45000)$/

/** No statement has been sent while a driver connects or waits for its pool, whatever went wrong there. */
const SQL_OPERATIONS = tableOf({ unsent: ["connect", "acquireConnection"] })

const SQL_MESSAGES = tableOf({
  answer: ["PgConnection: Failed to encode query", "PgClient: COMMIT rolled back an aborted transaction"]
})

const sql: Judge = (reason, inner) => {
  const cause = field(reason, "cause")
  const state = field(cause, "sqlState") ?? field(cause, "code")
  return SQL.get(tagOf(reason)) ?? SQL_OPERATIONS.get(field(reason, "operation")) ??
    SQL_MESSAGES.get(field(reason, "message")) ??
    (typeof state === "string" && SQL_ANSWERS.test(state) ? "answer" : inner(cause))
}

/** Output that the model got wrong is a "failure": it was paid for, and another attempt may do better. */
const AI = tableOf({
  throttled: ["RateLimitError"],
  answer: [
    "AuthenticationError",
    "ContentPolicyError",
    "InvalidRequestError",
    "InvalidToolResultError",
    "InvalidUserInputError",
    "QuotaExhaustedError",
    "RequestRejectedError",
    "ToolConfigurationError",
    "ToolkitRequiredError",
    "ToolResultEncodingError",
    "UnsupportedSchemaError"
  ]
})

const ai: Judge = (reason, inner) => {
  const tag = tagOf(reason)
  if (tag === "NetworkError") return BAD_REQUESTS.get(field(reason, "reason")) ?? causeOf(reason, inner)
  if (tag !== "UnknownError" && tag !== "InternalProviderError") return AI.get(tag)
  // A provider can report its own failure in the middle of a 200.
  const status = field(field(field(reason, "http"), "response"), "status")
  return typeof status === "number" && status >= (tag === "UnknownError" ? 400 : 500)
    ? statusVerdict(status)
    : undefined
}

/** A socket's other errors, and a ping timeout, fail the calls that are in flight, whatever their cause. */
const NEVER_OPENED = tableOf({ unsent: ["SocketOpenError"] })

const socket: Judge = (reason) => NEVER_OPENED.get(tagOf(reason))

const rpc: Judge = (reason, inner) =>
  tagOf(reason) === "HttpError" ? http(field(reason, "cause"), inner) : socket(reason, inner)

const rateLimiter: Judge = (reason, inner) =>
  tagOf(reason) === "RateLimitExceeded" ? "throttled" : causeOf(reason, inner)

const MCP = tableOf({
  answer: ["ConfigurationError", "InputRequiredError", "ToolError", "UnsupportedError", "ValidationError"]
})

/** JSON-RPC's codes for a bad request, an unknown method and bad parameters, and MCP's for a missing resource. */
const JSON_RPC = tableOf({ answer: [-32700, -32600, -32601, -32602, -32002] })

const mcp: Judge = (reason, inner) => {
  const tag = tagOf(reason)
  if (tag === "HttpError") return statusVerdict(field(reason, "status"))
  if (tag === "ProtocolError") return JSON_RPC.get(field(reason, "code"))
  return tag === "TransportError" ? causeOf(reason, inner) : MCP.get(tag)
}

const JUDGES: ReadonlyMap<unknown, Judge> = new Map([
  ["AiError", ai],
  ["HttpClientError", http],
  ["McpClientError", mcp],
  ["RateLimiterError", rateLimiter],
  ["RpcClientError", rpc],
  ["SocketError", socket],
  ["SqlError", sql]
])

export const effectVerdict = (error: object, inner: Inner): Verdict | undefined => {
  const judge = JUDGES.get(tagOf(error))
  const reason = field(error, "reason")
  // An application's own error may have one of these tags, and no such reason.
  return judge === undefined || tagOf(reason) === undefined ? undefined : judge(reason, inner) ?? "failure"
}
