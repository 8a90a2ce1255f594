/**
 * One live page of every compartment, worst first, with controls for those whom you allow. Its charts need the optional
 * peer `echarts`.
 *
 * @module
 */
import * as Mac from "effect/crypto/Mac"
import * as Effect from "effect/Effect"
import * as HttpRouter from "effect/http/HttpRouter"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import * as Layer from "effect/Layer"
import * as Redacted from "effect/Redacted"
import * as Schema from "effect/Schema"
import { check, checkNow } from "../internal/options/check.ts"
import * as F from "../internal/options/fields.ts"
import { Board } from "./internal/dashboard/Board.ts"
import { readLibrary } from "./internal/dashboard/library.ts"
import { isForeign } from "./internal/dashboard/origin.ts"
import { refuse, respond } from "./internal/dashboard/respond.ts"
import { addExempt } from "./internal/exempt.ts"

/**
 * What one request may do. `true` is everything: keys, error text and controls. `"read-only"` is the page without
 * those. `false` is a 403. A response is sent as it is, such as a redirect to your login page.
 */
export type Access = boolean | "read-only" | HttpServerResponse.HttpServerResponse

/** Asked about every request: for the page, for its data and for each change. */
export type Authorize<E = never, R = never> = (request: HttpServerRequest) => Access | Effect.Effect<Access, E, R>

/** The options of `layer`. */
export interface Options<E = never, R = never> {
  /** Default: `"/resilience"`. */
  readonly path?: `/${string}` | undefined
  /** Without it, everybody who can reach the path gets `"read-only"`. */
  readonly authorize?: Authorize<E, R> | undefined
}

const optionsSchema = Schema.Struct({
  path: Schema.optional(
    F.field(
      `a path with no parameter or wildcard, such as "/resilience"`,
      (input) => typeof input === "string" && /^\/[^\s:*?#]*$/.test(input) ? input : undefined
    )
  ),
  authorize: Schema.optional(F.callback())
})

const FOREIGN = refuse({
  status: 403,
  reason: "The request came from another origin. If it did not, have your proxy pass on the Host header."
})

const DENIED = refuse({ status: 403, reason: "You may not see this dashboard." })

const NO_ACCESS = `The dashboard's authorize must give true, false, "read-only" or a response, or an Effect of one. ` +
  "For a Promise, use Effect.promise."

/**
 * Adds the dashboard's route. No `ServerPolicy` limits it, so it answers while the rest of the server refuses. It keeps
 * five minutes of history from the start, whether or not anybody looks.
 *
 * A card is degraded if its status is. It is failing or refusing if 1% of its calls in the last 20 seconds failed or
 * were refused. Latency is per attempt where there is a bulkhead, and "99% within" is rounded up to a histogram bucket.
 *
 * The page makes no outside request. Another origin can neither make changes nor frame it.
 *
 * @example
 * Dashboard.layer({ path: "/resilience", authorize: Dashboard.basicAuth({ username: "oncall", password }) })
 */
export const layer = <E = never, R = never>(options: Options<E, R> = {}): Layer.Layer<
  never,
  never,
  | HttpRouter.HttpRouter
  | HttpRouter.Request.From<"Requires", Exclude<R, HttpRouter.Provided>>
  | HttpRouter.Request.From<"Error", E>
> =>
  Layer.effectDiscard(Effect.gen(function*() {
    yield* check("Dashboard", optionsSchema, options)
    const { authorize = (): Access => "read-only", path = "/resilience" } = options
    const board = yield* Board.make()
    const library = yield* Effect.cached(Effect.uninterruptible(readLibrary))
    const handle = Effect.fnUntraced(function*(request: HttpServerRequest) {
      if (isForeign(request, board.token)) return FOREIGN
      const answer = authorize(request)
      const access = Effect.isEffect(answer) ? yield* answer : answer
      if (access === true || access === "read-only") return yield* respond(board, library, access === true)
      if (access === false) return DENIED
      return HttpServerResponse.isHttpServerResponse(access) ? access : yield* Effect.die(new TypeError(NO_ACCESS))
    })
    yield* addExempt(HttpRouter.route("*", path, handle))
  })) as never

/** The options of `basicAuth`. */
export interface Credentials {
  readonly username: string
  readonly password: string | Redacted.Redacted
}

const credentialsSchema = Schema.Struct({
  username: F.field("a name with no colon", (input) => typeof input === "string" && /^[^:]+$/.test(input) || undefined),
  password: F.field("some text that is not empty", (input) => {
    const text = Redacted.isRedacted(input) ? Redacted.value(input) : input
    return typeof text === "string" && text !== "" ? text : undefined
  })
})

const CHALLENGE = HttpServerResponse.setHeader(
  refuse({ status: 401, reason: "Log in to see this dashboard." }),
  "www-authenticate",
  `Basic realm="Dashboard", charset="UTF-8"`
)

/** An `authorize` that has the browser ask for a name and password. They travel unencrypted, so use it over HTTPS. */
export const basicAuth = (credentials: Credentials): Authorize => {
  const { password } = checkNow("Dashboard.basicAuth", credentialsSchema, credentials)
  const encoder = new TextEncoder()
  const expected = encoder.encode(btoa(String.fromCharCode(...encoder.encode(`${credentials.username}:${password}`))))
  return ({ headers }) => {
    const given = /^Basic +(\S+)$/i.exec(headers.authorization ?? "")?.[1]
    return given !== undefined && Mac.timingSafeEqual(encoder.encode(given), expected) || CHALLENGE
  }
}
