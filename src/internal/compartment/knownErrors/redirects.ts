// `fetch` follows redirects, and its error does not say which hop failed: a POST that was carried out and answered with
// 303 can end in the same ECONNREFUSED as one that never left. Only undici's diagnostics channels tell the two apart.

interface Hop {
  readonly origin: string | URL
  readonly path: string
  readonly method: string
}

interface Message {
  readonly request: Hop
  readonly response: { readonly statusCode: number; readonly headers: ReadonlyArray<unknown> }
  readonly error: object
}

const REDIRECTS: ReadonlySet<number> = new Set([301, 302, 303, 307, 308])

/** A redirect is followed within a few ticks, so only the latest need be remembered. */
const MAX_TARGETS = 1024

const urlOf = ({ origin, path }: Hop): string => new URL(origin).origin + path

/** The method and URL of the request that a redirect leads to. */
const targetOf = ({ request, response: { headers, statusCode } }: Message): string => {
  const location = headers[headers.findIndex((name, at) => at % 2 === 0 && /^location$/i.test(String(name))) + 1]
  const { origin, pathname, search } = new URL(String(location), urlOf(request))
  const becomesGet = statusCode === 303 ? request.method !== "HEAD" : statusCode < 303 && request.method === "POST"
  return `${becomesGet ? "GET" : request.method} ${origin}${pathname}${search}`
}

const watch = (): WeakSet<object> => {
  const targets = new Set<string>()
  const laterHops = new WeakSet<Hop>()
  const errors = new WeakSet<object>()
  // Not imported, so that the package still loads in a browser.
  const channels = globalThis.process?.getBuiltinModule?.("node:diagnostics_channel")
  const on = (name: string, listener: (message: Message) => void) =>
    channels?.subscribe(`undici:request:${name}`, (message) => {
      try {
        listener(message as Message)
      } catch {
        // Node would end the process for it. A Location that cannot be parsed is not followed either.
      }
    })
  on("headers", (message) => {
    if (!REDIRECTS.has(message.response.statusCode)) return
    const target = targetOf(message)
    targets.delete(target)
    targets.add(target)
    if (targets.size > MAX_TARGETS) targets.delete(targets.values().next().value!)
  })
  on("create", ({ request }) => {
    if (targets.size > 0 && targets.has(`${request.method} ${urlOf(request)}`)) laterHops.add(request)
  })
  on("error", ({ error, request }) => {
    if (laterHops.has(request)) errors.add(error)
  })
  return errors
}

const errors = watch()

/** Whether this error of undici's ended a request that a redirect may have led to. */
export const followedRedirect = (error: object): boolean => errors.has(error)
