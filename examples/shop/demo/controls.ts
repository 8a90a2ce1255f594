// Routes that start and end an incident while the shop serves. None of this is part of the shop.
import { Effect, FiberHandle, Layer, Schema } from "effect"
import type { Dashboard } from "effect-bulkhead/http"
import { HttpClient, HttpClientRequest, HttpRouter, HttpServer, HttpServerResponse } from "effect/http"
import { readFileSync } from "node:fs"
import { openLoop } from "./load.ts"
import { type DemoProvider, startProvider } from "./provider.ts"

const conditions = {
  healthy: { millis: 20, down: false },
  slow: { millis: 5000, down: false },
  down: { millis: 20, down: true }
}

const Condition = Schema.Struct({ condition: Schema.Literals(["healthy", "slow", "down"]) })
const Traffic = Schema.Struct({ rate: Schema.FiniteFromString.check(Schema.isBetween({ minimum: 0, maximum: 1000 })) })

const PAGE = readFileSync(new URL("index.html", import.meta.url), "utf8")

/** Traffic that somebody forgot stops by itself. */
const TRAFFIC_SECONDS = 3600

/** Of ten requests, six are for a product, three for an account and one is an order. */
const nthRequest = (url: string, index: number) => {
  const turn = index % 10
  const request = turn === 9
    ? HttpClientRequest.post(`${url}/checkout/p1`)
    : HttpClientRequest.get(`${url}/${turn % 3 === 2 ? "accounts" : "products"}/p1`)
  return HttpClientRequest.setHeader(request, "x-tenant", ["acme", "globex", "initech", "umbrella"][index % 4])
}

const routesFor = Effect.fnUntraced(function*(provider: DemoProvider) {
  const url = HttpServer.formatAddress((yield* HttpServer.HttpServer).address)
  const client = yield* HttpClient.HttpClient
  const traffic = yield* FiberHandle.make()
  // Not from the request's own fiber, whose span and Scope end with the request.
  const replaceTraffic = yield* FiberHandle.runtime(traffic)()
  let sent = 0
  const send = () => Effect.ignore(Effect.flatMap(client.execute(nthRequest(url, sent++)), ({ text }) => text))

  yield* Effect.log(
    `The dashboard is at ${url}/resilience, and ${url}/ has buttons that start and end the incident.\n` +
      `To send 100 requests a second: curl -X PUT ${url}/demo/traffic/100\n` +
      `To start the incident: curl -X PUT ${url}/demo/provider/slow (or down, and healthy to end it)`
  )
  return Layer.mergeAll(
    HttpRouter.add("GET", "/", HttpServerResponse.html(PAGE)),
    HttpRouter.add(
      "PUT",
      "/demo/provider/:condition",
      Effect.map(HttpRouter.schemaPathParams(Condition), ({ condition }) => {
        Object.assign(provider, conditions[condition])
        return HttpServerResponse.text(`The provider is ${condition}.\n`)
      })
    ),
    HttpRouter.add(
      "PUT",
      "/demo/traffic/:rate",
      Effect.map(HttpRouter.schemaPathParams(Traffic), ({ rate }) => {
        replaceTraffic(openLoop({ rate, seconds: TRAFFIC_SECONDS }, send))
        return HttpServerResponse.text(`Sending ${rate} requests a second.\n`)
      })
    )
  )
})

/** The demo needs no password on this machine. Any other name for it may be a stranger's, pointed at loopback. */
const authorize: Dashboard.Authorize = ({ headers }) =>
  /^(localhost|127\.0\.0\.1)(:\d+)?$/.test(headers.host ?? "") || "read-only"

/** Starts a stand-in provider. `Routes` make it sick or healthy, and send the shop traffic. */
export const startDemo = Effect.map(
  startProvider(conditions.healthy.millis),
  (provider) => ({ url: provider.url, Routes: Layer.unwrap(routesFor(provider)), authorize })
)
