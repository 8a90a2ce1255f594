import { Context, Effect, Layer, Logger, Schedule, Schema } from "effect"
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
      client.post(url, { body: HttpBody.text(event, "application/json"), headers: { "idempotency-key": id } }).pipe(
        // Otherwise `fetch` follows a 301 or 302 without the event, and the job counts as delivered.
        Effect.provideService(FetchHttpClient.RequestInit, { redirect: "manual" })
      )
  })
})

class Outbox extends Context.Service<Outbox>()("Outbox", { make: makeOutbox }) {}
const OutboxLive = Layer.effect(Outbox, Outbox.make).pipe(Layer.provide(FetchHttpClient.layer))
// #endregion

/** A customer's endpoint, which answers each request with `status` once that has settled. */
const endpoint = async (status: number | Promise<number>, headers = {}) => {
  const ids = new Set<unknown>()
  const server = createServer(async (request, response) => {
    ids.add(request.headers["idempotency-key"])
    response.writeHead(await status, { ...headers, connection: "close" }).end()
  })
  await once(server.listen(0, "127.0.0.1").unref(), "listening")
  return { ids, url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/hook` }
}

let wake: (status: number) => void
const slow = await endpoint(new Promise((resolve) => wake = resolve))
const dead = await endpoint(503)
const gone = await endpoint(404)
const healthy = await endpoint(204)
const moved = await endpoint(302, { location: healthy.url })

await Effect.gen(function*() {
  const outbox = yield* Outbox
  const send = (url: string, count: number) => Effect.replicateEffect(outbox.offer({ url, event: "{}" }), count)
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
  yield* send(moved.url, 1)
  yield* waitUntil(({ failed, succeeded }) => failed + succeeded === 33)
  strictEqual((yield* outbox.stats).failed, 2)
  strictEqual(healthy.ids.size, 31)

  wake(204)
  yield* waitUntil(({ succeeded }) => succeeded === 61)
}).pipe(
  Effect.provide(OutboxLive),
  Effect.provide(Layer.mergeAll(
    // On a slow machine, the slow host's first requests must still be running when they are counted.
    Webhooks.layerWith({ timeout: "3 minutes" }),
    Jobs.layerMemory,
    Logger.layer([])
  )),
  Effect.runPromise
)
