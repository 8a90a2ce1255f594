import * as Effect from "effect/Effect"
import * as HttpServerRequest from "effect/http/HttpServerRequest"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import type { Board } from "./Board.ts"
import { applyChange, readChange, type Refusal } from "./change.ts"
import { htmlOf, policyOf } from "./html.ts"
import type { Library } from "./library.ts"

type Response = HttpServerResponse.HttpServerResponse

const headers = {
  "cache-control": "no-store",
  "content-security-policy": "default-src 'none'; frame-ancestors 'none'",
  "cross-origin-resource-policy": "same-origin",
  "referrer-policy": "same-origin",
  "x-content-type-options": "nosniff",
  "x-frame-options": "DENY"
}

export const refuse = ({ reason, status }: Refusal): Response => HttpServerResponse.text(reason, { status, headers })

const page = (): Response => {
  const nonce = crypto.randomUUID()
  return HttpServerResponse.text(htmlOf(nonce), {
    contentType: "text/html; charset=utf-8",
    headers: { ...headers, "content-security-policy": policyOf(nonce) }
  })
}

const script = (library: Library | undefined, encodings: string = ""): Response => {
  if (library === undefined) return refuse({ status: 404, reason: "ECharts is not installed." })
  const isGzipped = /\bgzip\b/.test(encodings)
  return HttpServerResponse.uint8Array(isGzipped ? library.gzipped : library.plain, {
    contentType: "text/javascript; charset=utf-8",
    headers: {
      ...headers,
      "cache-control": "private, max-age=86400",
      vary: "accept-encoding",
      ...isGzipped && { "content-encoding": "gzip" }
    }
  })
}

/** Everything is at one path and told apart by the query, so the page works wherever a proxy puts it. */
export const respond = Effect.fnUntraced(
  function*(board: Board, library: Effect.Effect<Library | undefined>, mayControl: boolean) {
    const request = yield* HttpServerRequest.HttpServerRequest
    if (request.method === "POST") {
      if (!mayControl) return refuse({ status: 403, reason: "This dashboard is read-only." })
      yield* board.within(applyChange(yield* readChange))
      board.refresh()
      return HttpServerResponse.empty({ headers })
    }
    if (request.method !== "GET" && request.method !== "HEAD") {
      return HttpServerResponse.empty({ status: 405, headers: { ...headers, allow: "GET, HEAD, POST" } })
    }
    const query = yield* HttpServerRequest.ParsedSearchParams
    if (query.part === "charts") return script(yield* library, request.headers["accept-encoding"])
    if (query.part !== "view") return page()
    const view = yield* board.view({ filter: String(query.filter ?? ""), page: Number(query.page), mayControl })
    return HttpServerResponse.jsonUnsafe(view, { headers })
  },
  Effect.catch((refusal) => Effect.succeed(refuse(refusal)))
)
