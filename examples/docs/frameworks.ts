import { ManagedRuntime } from "effect"
import { Dependency } from "effect-bulkhead"
import { Middleware } from "effect-bulkhead/http"
import express from "express"
import Fastify from "fastify"
import { strictEqual } from "node:assert"
import { once } from "node:events"
import type { AddressInfo } from "node:net"

// #region middleware
class Api extends Dependency.Service<Api>()("api", { shed: {}, timeout: "5 seconds", bulkhead: { limit: 200 } }) {}

const runtime = ManagedRuntime.make(Api.layer)

const protect = Middleware.make(Api, {
  runtime,
  key: (request) => request.headers["x-tenant"],
  priority: (request) => request.url?.startsWith("/checkout") ? "high" : "normal"
})

const app = express().use(protect)
const fastify = Fastify().addHook("onRequest", protect)
// #endregion

app.get("/checkout", (_, response) => response.send("paid"))
fastify.get("/checkout", async () => "paid")

const server = app.listen(0, "127.0.0.1")
await once(server, "listening")
const urls = [
  `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
  await fastify.listen({ port: 0, host: "127.0.0.1" })
]
for (const url of urls) strictEqual(await (await fetch(`${url}/checkout`)).text(), "paid")

await Promise.all([once(server.close(), "close"), fastify.close()])
await runtime.dispose()
