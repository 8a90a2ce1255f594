import { assert, describe, it } from "@effect/vitest"
import { Cause, Duration } from "effect"
import { AiError, McpClientError as Mcp } from "effect/ai"
import { HttpClientError as Http, HttpClientRequest, HttpClientResponse } from "effect/http"
import { RateLimiter } from "effect/persistence"
import { RpcClientError } from "effect/rpc"
import { Socket } from "effect/socket"
import { SqlError } from "effect/sql"
import { once } from "node:events"
import { createServer, type RequestListener } from "node:http"
import { type AddressInfo, connect } from "node:net"
import { builtInVerdict, retryAfterOf, type Verdict } from "../../src/internal/compartment/knownErrors.ts"

const system = (code: string, syscall?: string) => Object.assign(new Error(code), { code, syscall })
const refused = system("ECONNREFUSED", "connect")
const reset = system("ECONNRESET", "read")

const request = HttpClientRequest.post("http://127.0.0.1/charge")
const http = (reason: Http.HttpClientErrorReason) => new Http.HttpClientError({ reason })
const transport = (cause: unknown) => http(new Http.TransportError({ request, cause }))
const responseOf = (status: number, headers = {}) =>
  HttpClientResponse.fromWeb(request, new Response(null, { status, headers }))
const status = (code: number, headers = {}) =>
  http(new Http.StatusCodeError({ request, response: responseOf(code, headers) }))
const sql = (reason: SqlError.SqlErrorReason) => new SqlError.SqlError({ reason })
const ai = (reason: AiError.AiErrorReason) => AiError.make({ module: "Model", method: "generate", reason })
const aiNetwork = (cause: unknown) => ai(AiError.NetworkError.fromHttpClientError(transport(cause) as never))
const rpc = (reason: RpcClientError.RpcClientError["reason"]) => new RpcClientError.RpcClientError({ reason })
const rpcHttp = (error: Http.HttpClientError) => rpc(Http.HttpClientErrorSchema.fromHttpClientError(error))
const mcp = (reason: Mcp.McpClientErrorReason) => new Mcp.McpClientError({ reason })
const exceeded = new RateLimiter.RateLimiterError({
  reason: new RateLimiter.RateLimitExceeded({ retryAfter: Duration.seconds(3), key: "k", limit: 1, remaining: 0 })
})
const cause = new Error("from the driver")

const table: Record<Verdict, Record<string, unknown>> = {
  unsent: {
    "no such host": system("ENOTFOUND", "getaddrinfo"),
    "a timeout in connect": system("ETIMEDOUT", "connect"),
    "undici's connect timeout": new TypeError("fetch failed", { cause: system("UND_ERR_CONNECT_TIMEOUT") }),
    "every address refused": new AggregateError([refused, system("ENETUNREACH", "connect")]),
    "a refusal that tryPromise wrapped": new Cause.UnknownError(refused),
    "an HttpClient's refusal": transport(refused),
    "a database that refuses connections": sql(new SqlError.ConnectionError({ cause: refused })),
    "a model that refuses connections": aiNetwork(refused),
    "an Rpc socket that never opened": rpc(new Socket.SocketOpenError({ kind: "Timeout", cause })),
    "Rpc over HTTP, refused": rpcHttp(transport(refused)),
    "MCP, refused": mcp(new Mcp.TransportError({ cause: transport(refused) }))
  },
  throttled: {
    "425": status(425),
    "429": status(429),
    "a serialization failure": sql(new SqlError.SerializationError({ cause })),
    "a deadlock": sql(new SqlError.DeadlockError({ cause })),
    "a busy SQLite": sql(SqlError.classifySqliteError({ code: "SQLITE_BUSY" })),
    "a model's 429": ai(AiError.reasonFromHttpStatus({ status: 429 })),
    "Rpc's 429": rpcHttp(status(429)),
    "MCP's 429": mcp(new Mcp.HttpError({ status: 429 })),
    "RateLimiter's refusal": exceeded
  },
  answer: {
    "404": status(404),
    "501": status(501),
    "505": status(505),
    "a bad URL": http(new Http.InvalidUrlError({ request })),
    "a duplicate key": sql(new SqlError.UniqueViolation({ cause, constraint: "id" })),
    "bad SQL": sql(new SqlError.SqlSyntaxError({ cause })),
    "text for a UUID": sql(new SqlError.UnknownError({ cause: { code: "22P02" } })),
    "a bad prompt": ai(AiError.reasonFromHttpStatus({ status: 400 })),
    "a spent quota": ai(new AiError.QuotaExhaustedError({})),
    "MCP's bad parameters": mcp(new Mcp.ProtocolError({ code: -32602 }))
  },
  failure: {
    "a reset": reset,
    "an SDK's ETIMEDOUT": system("ETIMEDOUT"),
    "a host lost while reading": system("EHOSTUNREACH", "read"),
    "a datagram's refusal": system("ECONNREFUSED", "recvmsg"),
    "a reset that wraps a refusal": Object.assign(system("ECONNRESET"), { cause: refused }),
    "a refusal and a reset": Object.assign(new AggregateError([refused, reset]), { code: "ECONNREFUSED" }),
    "a refusal and an unknown error": new AggregateError([refused, cause]),
    "408": status(408),
    "503": status(503),
    "a body that broke off": http(new Http.DecodeError({ request, response: responseOf(429), cause: refused })),
    "a connection dropped after COMMIT": sql(new SqlError.ConnectionError({ cause })),
    "a statement timeout": sql(new SqlError.StatementTimeoutError({ cause })),
    "an unknown SQL error": sql(new SqlError.UnknownError({ cause })),
    "a model's reset": aiNetwork(reset),
    "a model's 500": ai(AiError.reasonFromHttpStatus({ status: 500 })),
    "a model's bad output": ai(new AiError.InvalidOutputError({ description: "not JSON" })),
    "an Rpc socket lost, whatever the cause": rpc(new Socket.SocketReadError({ cause: refused })),
    "Rpc's defect": rpc(new RpcClientError.RpcClientDefect({ message: "empty", cause })),
    "MCP's internal error": mcp(new Mcp.ProtocolError({ code: -32603 })),
    "MCP's timeout": mcp(new Mcp.TimeoutError({ operation: "tools/call" }))
  }
}

const listen = async (listener: RequestListener) => {
  const server = createServer(listener).listen(0, "127.0.0.1")
  await once(server, "listening")
  const { port } = server.address() as AddressInfo
  const close = () => {
    server.closeAllConnections()
    return once(server.close(), "close")
  }
  return { port, url: `http://127.0.0.1:${port}`, close }
}

const verdictOfPost = (url: string) => fetch(url, { method: "POST", body: "1" }).then(() => "answered", builtInVerdict)

describe("builtInVerdict", () => {
  for (const [verdict, errors] of Object.entries(table)) {
    it.each(Object.entries(errors))(`%s is "${verdict}"`, (_, error) => {
      assert.strictEqual(builtInVerdict(error), verdict)
      assert.strictEqual(builtInVerdict(new Error("wrapped", { cause: error })), verdict)
    })
  }

  it("tells a real refusal from a reset, from a refusal after a redirect, and from a redirect loop", async () => {
    const dead = await listen(() => {})
    const server = await listen(({ socket, url }, response) => {
      if (url === "/reset") return socket.resetAndDestroy()
      const location = url === "/loop" ? url : url === "/twice" ? "/once" : `${dead.url}/receipt?id=1`
      response.writeHead(303, { Location: location }).end()
    })
    await dead.close()
    try {
      assert.strictEqual(await verdictOfPost(`${server.url}/reset`), "failure")
      assert.strictEqual(await verdictOfPost(`${server.url}/once`), "failure")
      assert.strictEqual(await verdictOfPost(`${server.url}/twice`), "failure")
      assert.strictEqual(await verdictOfPost(`${server.url}/loop`), "answer")
      assert.strictEqual(await verdictOfPost(`${dead.url}/receipt?id=1`), "unsent")
      assert.strictEqual(builtInVerdict((await once(connect(dead.port, "127.0.0.1"), "error"))[0]), "unsent")
    } finally {
      await server.close()
    }
  })

  it("knows nothing of other errors, cycles and getters that throw", () => {
    const cycle = new Error("cycle")
    cycle.cause = cycle
    const many = new AggregateError([])
    many.errors = Array.from({ length: 1000 }, () => many)
    const hostile = new Proxy({}, { get: () => assert.fail("read") })
    const ownTag = { _tag: "SqlError", reason: "mine" }
    for (
      const error of [undefined, null, "ECONNREFUSED", cause, cycle, many, hostile, ownTag, system("ENOENT", "open")]
    ) {
      assert.isUndefined(builtInVerdict(error))
      assert.strictEqual(retryAfterOf(error), 0)
    }
  })
})

describe("retryAfterOf", () => {
  it.each<[string, unknown, number]>([
    ["an error's own", { retryAfter: "2 seconds" }, 2000],
    ["a wrapped error's", new Cause.UnknownError({ retryAfter: 50 }), 50],
    ["a model's", ai(new AiError.RateLimitError({ retryAfter: Duration.seconds(7) })), 7000],
    ["RateLimiter's", exceeded, 3000],
    ["MCP's, in seconds", mcp(new Mcp.HttpError({ status: 429, retryAfter: "2" })), 2000],
    ["a header's", status(503, { "retry-after": "2" }), 2000],
    ["a header's, under Rpc", rpcHttp(status(429, { "retry-after": "2" })), 2000],
    ["a header's date", status(429, { "retry-after": new Date(9000).toUTCString() }), 8000],
    ["no header but on 425, 429 and 503", status(500, { "retry-after": "2" }), 0],
    ["nothing from nonsense", { retryAfter: [1n, Symbol()] }, 0],
    ["nothing below zero", { retryAfter: -5 }, 0]
  ])("reads %s", (_, error, millis) => assert.strictEqual(retryAfterOf(error, 1000), millis))
})
