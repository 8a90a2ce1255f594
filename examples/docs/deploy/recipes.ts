import { Shutdown } from "effect-bulkhead/http"
import type { Express } from "express"
import type { FastifyInstance } from "fastify"

interface Closable {
  readonly close: () => Promise<void>
}

export const startExpress = (app: Express, delivery: Closable, port: number, host: string) => {
  // #region express
  const server = app.listen(port, host)
  Shutdown.manage(server, { close: () => delivery.close() })
  // #endregion
  return server
}

export const startFastify = async (fastify: FastifyInstance, delivery: Closable, port: number, host: string) => {
  // #region fastify
  fastify.addHook("onClose", () => delivery.close())
  await fastify.listen({ port, host })
  Shutdown.manage(fastify.server, { close: () => fastify.close() })
  // #endregion
  return fastify.server
}
