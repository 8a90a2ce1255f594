import { Effect, Layer, Logger, Schedule, Schema } from "effect"
import { Bulkhead, Dependency } from "effect-bulkhead"
import { ClientPolicy } from "effect-bulkhead/http"
import { Jobs } from "effect-bulkhead/workers"
import { FetchHttpClient, HttpBody, HttpClient } from "effect/http"
import { strictEqual } from "node:assert"
import { once } from "node:events"
import { createServer } from "node:http"
import type { AddressInfo } from "node:net"

// #region deliver
class Webhooks extends Dependency.Service<Webhooks>()("webhooks", {
  timeout: "10 seconds",
  bulkhead: { limit: 100, perKey: { limit: 4, queue: 100 }, queue: { size: 1000, maxWait: "5 minutes" } },
  breaker: { per: "key" }
}) {}

const makeOutbox = Effect.gen(function*() {
  const client = (yield* HttpClient.HttpClient).pipe(
    ClientPolicy.protect((request) => Webhooks.with({ key: new URL(request.url).host })),
    HttpClient.filterStatusOk
  )
  return yield* Jobs.make({
    name: "outbox",
    schema: Schema.Struct({ url: Schema.String, event: Schema.String }),
    bulkhead: yield* Bulkhead.make({ name: "outbox", limit: 1000 }),
    run: ({ event, url }, { id }) =>
      client.post(url, { body: HttpBody.text(event), headers: { "idempotency-key": id } })
  })
})
// #endregion

/** A customer's endpoint, which answers each request with `status` once that has settled. */
const endpoint = async (status: number | Promise<number>) => {
  const ids = new Set<unknown>()
  const server = createServer(async (request, response) => {
    ids.add(request.headers["idempotency-key"])
    response.writeHead(await status, { connection: "close" }).end()
  })
  await once(server.listen(0, "127.0.0.1").unref(), "listening")
  return { ids, url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/hook` }
}

let wake: (status: number) => void
const slow = await endpoint(new Promise((resolve) => wake = resolve))
const dead = await endpoint(503)
const gone = await endpoint(404)
const healthy = await endpoint(204)

await Effect.gen(function*() {
  const outbox = yield* makeOutbox
  const send = (url: string, count: number) => Effect.replicateEffect(outbox.offer({ url, event: "paid" }), count)
  const waitUntil = (until: (stats: Jobs.Stats) => boolean) =>
    Effect.repeat(outbox.stats, { until, schedule: Schedule.spaced("10 millis") })

  yield* send(slow.url, 30)
  yield* send(dead.url, 20)
  yield* send(healthy.url, 30)
  yield* waitUntil(({ retried, succeeded }) => retried >= 20 && succeeded === 30 && slow.ids.size > 0)
  strictEqual(healthy.ids.size, 30)
  strictEqual(slow.ids.size, 4)

  // Only the dead host's circuit is open.
  yield* send(dead.url, 1)
  yield* send(healthy.url, 1)
  yield* waitUntil(({ putBack, succeeded }) => putBack > 0 && succeeded === 31)
  strictEqual(dead.ids.size, 20)

  yield* send(gone.url, 1)
  yield* waitUntil(({ failed }) => failed === 1)

  wake(204)
  yield* waitUntil(({ succeeded }) => succeeded === 61)
}).pipe(
  Effect.scoped,
  Effect.provide(Layer.mergeAll(
    // On a slow machine, the slow host's first requests must still be running when they are counted.
    Webhooks.layerWith({ timeout: "3 minutes" }),
    Jobs.layerMemory,
    FetchHttpClient.layer,
    Logger.layer([])
  )),
  Effect.runPromise
)
