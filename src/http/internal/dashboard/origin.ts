import type { HttpServerRequest } from "effect/http/HttpServerRequest"

/**
 * Whether a browser sent the request for a script or a form of another origin. It holds even where the application's
 * CORS rules allow everything, so such a page can read no token either.
 *
 * Browsers send `Sec-Fetch-Site` only over HTTPS and to localhost. Elsewhere `Origin` is compared with `Host`, and where
 * a proxy has rewritten that, the page's token stands in. `X-Forwarded-Host` would not do: a script can set it.
 */
export const isForeign = ({ headers, method }: HttpServerRequest, token: string): boolean => {
  const { host, origin, "sec-fetch-site": site } = headers
  // A link from a chat or a login page comes from elsewhere too, but has no Origin.
  if (origin === undefined && (method === "GET" || method === "HEAD")) return false
  if (site !== undefined) return site !== "same-origin"
  if (origin === undefined || headers["x-dashboard-token"] === token) return false
  return !URL.canParse(origin) || new URL(origin).host !== host
}
