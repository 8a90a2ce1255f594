// Routes that no ServerPolicy limits, as they matter most while it refuses. A global policy runs before routing, so
// they are known by their router, method and path. Other middleware, such as a login, still applies to them.
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as HttpRouter from "effect/http/HttpRouter"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"

/** By a function that a router shares with its prefixed copies. */
const exempt = new WeakMap<object, Set<string>>()

// oxlint-disable-next-line typescript/unbound-method -- it is never called
const identityOf = (router: HttpRouter.HttpRouter): object => router.asHttpEffect

const withoutSlash = (path: string): string => path.endsWith("/") ? path.slice(0, -1) : path

/** Only the route's own method is exempt, or a request for its path could reach another route with no permit. */
export const addExempt = <E, R>(route: HttpRouter.Route<E, R>): Effect.Effect<
  void,
  never,
  | HttpRouter.HttpRouter
  | HttpRouter.Request.From<"Requires", Exclude<R, HttpRouter.Provided>>
  | HttpRouter.Request.From<"Error", E>
> =>
  HttpRouter.HttpRouter.use((router) => {
    let added = route
    // A router does not tell its prefix. It shows only in what the router maps its routes to.
    const routes = Object.assign([route], {
      map: (prefix: (one: typeof route) => typeof route) => [added = prefix(route)]
    })
    return Effect.map(router.addAll(routes), () => {
      const paths = exempt.get(identityOf(router)) ?? new Set()
      exempt.set(identityOf(router), paths.add(`${added.method} ${withoutSlash(added.path)}`))
    })
  }) as never

export const isExempt = (context: Context.Context<never>, { method, url }: HttpServerRequest): boolean => {
  const router = Context.getOrUndefined(context, HttpRouter.HttpRouter)
  const paths = router && exempt.get(identityOf(router))
  if (paths === undefined) return false
  const route = Context.getOrUndefined(context, HttpRouter.RouteContext)?.route
  const path = withoutSlash(route?.path ?? url.split("?", 1)[0])
  return paths.has(`* ${path}`) || paths.has(`${method} ${path}`)
}
