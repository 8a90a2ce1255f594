import { Effect, ManagedRuntime } from "effect"
import { Dependency, Fallback, Work } from "effect-bulkhead"
import express from "express"
import Fastify from "fastify"
import { strictEqual } from "node:assert"
import { once } from "node:events"
import type { ServerResponse } from "node:http"
import type { AddressInfo } from "node:net"
import { sdk } from "./shop/provider.ts"

// #region shared
class Delivery extends Dependency.Service<Delivery>()("delivery", { timeout: "2 seconds", bulkhead: { limit: 8 } }) {}

// One runtime for the process, so that all requests share one bulkhead.
const runtime = ManagedRuntime.make(Delivery.layer)

const answer = (order: string, response: ServerResponse) => {
  // A client that disconnects interrupts its call, and leaves the queue.
  const gone = new AbortController()
  response.on("close", () => gone.abort())
  return Work.tryPromise((signal) => sdk.quote(order, { signal })).pipe(
    Delivery.protect,
    Effect.map((cents) => ({ status: 200, body: { cents } })),
    Fallback.when(Delivery.refused, () => Effect.succeed({ status: 503, body: {} })),
    Fallback.tag("TimeoutError", () => Effect.succeed({ status: 504, body: {} })),
    (effect) => runtime.runPromise(effect, { signal: gone.signal })
  )
}
// #endregion

// #region express
const app = express().get("/quote/:order", async (request, response) => {
  const { body, status } = await answer(request.params.order, response)
  response.status(status).json(body)
})
// #endregion

// #region fastify
const fastify = Fastify().get<{ Params: { order: string } }>("/quote/:order", async (request, reply) => {
  const { body, status } = await answer(request.params.order, reply.raw)
  return reply.status(status).send(body)
})
// #endregion

const server = app.listen(0, "127.0.0.1")
await once(server, "listening")
const urls = [
  `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
  await fastify.listen({ port: 0, host: "127.0.0.1" })
]
for (const url of urls) strictEqual(await (await fetch(`${url}/quote/abc`)).text(), `{"cents":3}`)

// #region shutdown
await Promise.all([once(server.close(), "close"), fastify.close()])
await runtime.runPromise(Delivery.drain)
await runtime.dispose()
// #endregion
