/**
 * Stops a Node server without losing a request. On SIGTERM:
 *
 * 1. The readiness probe fails, and each response tells its client to close the connection.
 * 2. The server goes on serving for `delay`, while the load balancer takes it out. Then it stops listening.
 * 3. Accepted requests, queued ones included, have `drain` to finish. Then event streams end.
 * 4. The rest of the program closes: jobs, dependencies, exporters.
 * 5. The process exits with code 0.
 *
 * @module
 */
import * as Cause from "effect/Cause"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import { Connections } from "./internal/shutdown/Connections.ts"
import { asServer, settingsOf } from "./internal/shutdown/options.ts"
import { supervise } from "./internal/shutdown/sequence.ts"

/** A server of `node:http`, `node:https` or `node:http2`. */
export interface Server {
  readonly listening: boolean
  close(): unknown
}

/** The options of `layer`. The defaults fit a grace period of 30 seconds. */
export interface Options {
  /** Answers 200 while the server wants requests, and 503 before and after. No route sees it. Default: `"/ready"`. */
  readonly readinessPath?: `/${string}` | undefined
  /** How long the load balancer takes to stop sending requests. Default: 5 seconds after SIGTERM, otherwise none. */
  readonly delay?: Duration.Input | undefined
  /** The most that accepted requests get after the delay. Default: 15 seconds. */
  readonly drain?: Duration.Input | undefined
  /** A process that still runs this long after the signal exits with code 1. Default: `delay + drain` and 9 seconds. */
  readonly deadline?: Duration.Input | undefined
}

/** The options of `manage`. */
export interface ManageOptions extends Options {
  /** Closes what the handlers use, once they have ended. The process exits when it has settled. */
  readonly close?: (() => unknown) | undefined
}

const NOT_LISTENING = "Shutdown.layer was given a server that the program does not listen on. Pass the same one to " +
  "both: NodeHttpServer.layer(() => server, options) and Shutdown.layer(server)."

const SERVED_OUTSIDE = "Shutdown.layer must be around HttpRouter.serve, or the routes would close before their " +
  "requests have ended. Make it the last step before Layer.launch."

const refuseLateRoutes = (event: unknown): void => {
  if (event === "checkContinue") throw new Cause.IllegalArgumentError(SERVED_OUTSIDE)
}

/**
 * Goes around a program's layer, and keeps all of it open until the requests of `server` have ended, in whatever order
 * its parts were put together. Closing the layer without a signal does the same, and leaves the process running.
 *
 * During `delay`, each response tells its client to close the connection. During `drain`, an idle connection stays for
 * a second, in case a request is on its way over it, and an open stream uses the whole time. Then event streams that a
 * GET opened end cleanly, and WebSockets close. Any other unfinished response is broken off, so that it cannot pass for
 * whole, and a warning counts them.
 *
 * A second SIGTERM changes nothing, and a second Ctrl-C exits at once.
 *
 * @example
 * const server = createServer()
 * HttpRouter.serve(Routes).pipe(
 *   Layer.provide([Delivery.layer, NodeHttpServer.layer(() => server, { port: 3000 })]),
 *   Shutdown.layer(server),
 *   Layer.launch,
 *   NodeRuntime.runMain
 * )
 */
export const layer = (
  server: Server,
  options: Options = {}
): <A, E, R>(app: Layer.Layer<A, E, R>) => Layer.Layer<A, E, R> => {
  const node = asServer(server)
  const settings = settingsOf(options)
  return (app) =>
    Layer.fromBuildMemo(Effect.fnUntraced(function*(memoMap, scope) {
      const connections = new Connections(node, settings.readinessPath)
      yield* Scope.addFinalizer(scope, Effect.sync(() => connections.release()))
      const appScope = yield* Scope.fork(scope)
      const context = yield* Layer.buildWithMemoMap(app, memoMap, appScope)
      if (!node.listening) return yield* Effect.die(new Cause.IllegalArgumentError(NOT_LISTENING))
      let ending: Exit.Exit<unknown, unknown> = Exit.void
      const close = Effect.suspend(() => Scope.close(appScope, ending))
      const stop = yield* supervise(connections, settings, { close, ownsProcess: false })
      // Effect's server adds this listener when it is given routes.
      node.on("newListener", refuseLateRoutes)
      yield* Scope.addFinalizerExit(scope, (exit) => {
        ending = exit
        node.off("newListener", refuseLateRoutes)
        return stop
      })
      return context
    }))
}

/**
 * The same for Express, Fastify or a plain Node server. It returns a function that stops the server as a signal would,
 * but leaves the process running.
 *
 * @example
 * Shutdown.manage(app.listen(3000), { close: () => delivery.close() })
 */
export const manage = (server: Server, options: ManageOptions = {}): () => Promise<void> => {
  const { close = () => {}, ...rest } = options
  if (typeof close !== "function") {
    throw new Cause.IllegalArgumentError("Shutdown's close must be a function, as in close: () => delivery.close()")
  }
  const settings = settingsOf(rest)
  const connections = new Connections(asServer(server), settings.readinessPath)
  const app = { close: Effect.asVoid(Effect.promise(async () => close())), ownsProcess: true }
  const stop = Effect.runSync(supervise(connections, settings, app))
  return () => Effect.runPromise(stop)
}
