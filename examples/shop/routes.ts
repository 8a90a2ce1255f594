import { Effect, Layer, Schema, Stream } from "effect"
import { ServerPolicy } from "effect-bulkhead/http"
import { HttpRouter, type HttpServerRequest, HttpServerResponse, ProblemDetails } from "effect/http"
import { Database } from "./Database.ts"
import { Operations } from "./policies.ts"
import { Reports } from "./reports/Reports.ts"
import { ReportRequest } from "./reports/tasks.ts"
import * as shop from "./shop.ts"

/** A real shop has its gateway set this header, after it has checked who is calling. */
const tenantOf = (request: HttpServerRequest.HttpServerRequest) => request.headers["x-tenant"]

/** A request holds one of the shared slots until its response has been sent. Tenants take turns for them. */
const slot = (partition?: "checkout" | "reports") =>
  ServerPolicy.layer((request) => Operations.with({ partition, key: tenantOf(request) }), { sendTimeout: "5 seconds" })

const id = Effect.map(HttpRouter.schemaPathParams(Schema.Struct({ id: Schema.String })), ({ id }) => id)

const json = Effect.map(HttpServerResponse.jsonUnsafe)

const problem = (status: number, title: string) =>
  Effect.succeed(ProblemDetails.toResponse({ type: ProblemDetails.blankType, status, title }))

const Browsing = Layer.mergeAll(
  HttpRouter.add("GET", "/products/:id", id.pipe(Effect.flatMap(shop.product), json)),
  HttpRouter.add("GET", "/accounts/:id", id.pipe(Effect.flatMap(shop.account), json)),
  HttpRouter.add(
    "GET",
    "/estimates/:id",
    id.pipe(Effect.flatMap(shop.estimate), json, Effect.catchTag("QuoteError", () => problem(502, "No estimate")))
  )
).pipe(Layer.provide(slot()))

// A timeout is a 504 elsewhere, which leaves the outcome open. Here it is known: no quote, so no order.
const Checkout = HttpRouter.add(
  "POST",
  "/checkout/:id",
  id.pipe(
    Effect.flatMap(shop.checkout),
    json,
    Effect.catchTag(["QuoteError", "TimeoutError"], () => problem(503, "No delivery quote, so nothing was ordered"))
  )
).pipe(Layer.provide(slot("checkout")))

const Catalog = HttpRouter.add(
  "GET",
  "/catalog.csv",
  Database.useSync(({ catalog }) => HttpServerResponse.stream(Stream.encodeText(catalog), { contentType: "text/csv" }))
).pipe(Layer.provide(slot("reports")))

export const StoreRoutes = Layer.mergeAll(Browsing, Checkout, Catalog)

const requestReport = Effect.gen(function*() {
  const id = yield* (yield* Reports).request(yield* HttpRouter.schemaPathParams(ReportRequest))
  return HttpServerResponse.jsonUnsafe(
    { id, state: "waiting" },
    { status: 202, headers: { location: `/reports/${id}` } }
  )
}).pipe(Effect.catchTag("TooManyReports", () => problem(503, "Too many reports are waiting")))

const showReport = Effect.gen(function*() {
  const report = yield* (yield* Reports).find(yield* id)
  return report === undefined ? yield* problem(404, "No such report") : HttpServerResponse.jsonUnsafe(report)
})

export const ReportRoutes = Layer.mergeAll(
  HttpRouter.add("POST", "/reports/:kind", requestReport),
  HttpRouter.add("GET", "/reports/:id", showReport)
).pipe(Layer.provide(slot("reports")))
