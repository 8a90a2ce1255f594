// All but one stand in front of the same Fastify route. Each library is loaded only in a process of its own.
import Fastify, { type FastifyInstance } from "fastify"
import * as Http from "node:http"
import { createRequire } from "node:module"
import type { AddressInfo } from "node:net"

type Work = () => void | Promise<void>

export interface Contender {
  readonly library: string
  readonly setting: string
  readonly isPeer: boolean
  readonly start: (work: Work) => Promise<{ readonly port: number; readonly stop: () => Promise<unknown> }>
}

const require = createRequire(import.meta.url)

/** As long as the kernel allows by default, so that a backlog shows as waiting and not as lost connections. */
const ADDRESS = { host: "127.0.0.1", port: 0, backlog: 4096 }

const onFastify = (protect: (app: FastifyInstance) => unknown): Contender["start"] => async (work) => {
  const app = Fastify({ forceCloseConnections: true })
  await protect(app)
  app.get("/", async () => (await work(), "ok"))
  await app.listen(ADDRESS)
  return { port: (app.server.address() as AddressInfo).port, stop: () => app.close() }
}

const load = async (options: { shed: {} } | { bulkhead: { limit: number } }) => {
  const { Dependency } = await import("effect-bulkhead")
  class Api extends Dependency.Service<Api>()("api", options) {}
  return { Api, ...await import("effect"), ...await import("effect-bulkhead/http") }
}

const middleware = (options: Parameters<typeof load>[0]) =>
  onFastify(async (app) => {
    const { Api, ManagedRuntime, Middleware } = await load(options)
    const runtime = ManagedRuntime.make(Api.layer)
    app.addHook("onClose", () => runtime.dispose())
    app.addHook(
      "onRequest",
      Middleware.make(Api, {
        runtime,
        key: ({ headers }) => headers["x-tenant"],
        priority: ({ headers }) => headers["x-priority"] as "high" | "low" | undefined
      })
    )
  })

const onEffect: Contender["start"] = async (work) => {
  const { Api, Effect, Layer, ManagedRuntime, ServerPolicy } = await load({ shed: {} })
  const { HttpRouter, HttpServerResponse } = await import("effect/http")
  const { NodeHttpServer } = await import("@effect/platform-node")
  const server = Http.createServer()
  const handler = Effect.as(Effect.promise(async () => work()), HttpServerResponse.text("ok"))
  const runtime = ManagedRuntime.make(
    HttpRouter.serve(HttpRouter.add("GET", "/", ServerPolicy.protect(Api)(handler)), {
      disableLogger: true,
      disableListenLog: true
    }).pipe(Layer.provide([NodeHttpServer.layer(() => server, ADDRESS), Api.layer]))
  )
  await runtime.context()
  return { port: (server.address() as AddressInfo).port, stop: () => (server.closeAllConnections(), runtime.dispose()) }
}

const peer = <O extends object>(
  library: string,
  settings: ReadonlyArray<O>,
  protect: (app: FastifyInstance, options: O) => unknown
): Array<Contender> =>
  settings.map((options) => ({
    library,
    setting: Object.entries(options).map((entry) => entry.join(" ")).join(", ") || "defaults",
    isPeer: true,
    start: onFastify((app) => protect(app, options))
  }))

const own = (setting: string, start: Contender["start"]) => ({
  library: "effect-bulkhead",
  setting,
  isPeer: false,
  start
})

export const unprotected: Contender = { library: "none", setting: "", isPeer: false, start: onFastify(() => {}) }

export const shedder: Contender = own("shed: {}", middleware({ shed: {} }))

export const contenders: ReadonlyArray<Contender> = [
  unprotected,
  shedder,
  own("shed: {}, on Effect's server", onEffect),
  own("bulkhead: { limit: 4 }", middleware({ bulkhead: { limit: 4 } })),
  ...peer(
    "overload-protection",
    [{}, { maxEventLoopDelay: 20 }, { maxEventLoopDelay: 10 }, { maxEventLoopDelay: 5, sampleInterval: 1 }],
    (app, options) => {
      const protect = require("overload-protection")("http", { production: true, ...options })
      app.addHook("onClose", async () => protect.stop())
      app.addHook("onRequest", (request, reply, next) => void protect(request.raw, reply.raw, next))
    }
  ),
  ...peer<{ maxLag?: number; interval?: number }>(
    "toobusy-js",
    [{}, { maxLag: 10, interval: 16 }, { maxLag: 10, interval: 50 }],
    (app, { interval = 500, maxLag = 70 }) => {
      const toobusy = require("toobusy-js")
      toobusy.maxLag(maxLag)
      toobusy.interval(interval)
      app.addHook("onRequest", (_, reply, next) => toobusy() ? void reply.code(503).send("busy") : next())
    }
  ),
  ...peer<object>(
    "@fastify/under-pressure",
    [{}, { maxEventLoopDelay: 20, sampleInterval: 25 }],
    (app, options) => app.register(require("@fastify/under-pressure"), options)
  )
]
