// The manual's recipe for the framework that the argument names, around a route that queues for its dependency.
import { dependency } from "effect-bulkhead/promise"
import type { AddressInfo } from "node:net"
import { setTimeout } from "node:timers/promises"
import { startExpress, startFastify } from "../../../../examples/docs/deploy/recipes.ts"

const delivery = dependency("delivery", { bulkhead: { limit: 2, queue: { size: 100, maxWait: "1 hour" } } })
const quote = () => delivery.run(() => setTimeout(10, { cents: 495 }))
const closable = { close: () => delivery.close().then(() => console.log("Closed")) }

const server = process.argv[2] === "express"
  ? startExpress(
    (await import("express")).default().get("/quote", async (_, response) => response.json(await quote())),
    closable,
    0,
    "127.0.0.1"
  )
  : await startFastify((await import("fastify")).default().get("/quote", quote), closable, 0, "127.0.0.1")

while (!server.listening) await setTimeout(1)
console.log(`Listening on http://127.0.0.1:${(server.address() as AddressInfo).port}`)
