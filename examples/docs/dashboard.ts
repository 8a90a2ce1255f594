import { Effect, Layer } from "effect"
import { Dashboard } from "effect-bulkhead/http"
import { HttpRouter, HttpServerResponse } from "effect/http"

process.env.DASHBOARD_PASSWORD = crypto.randomUUID()

const Routes = HttpRouter.add("GET", "/", HttpServerResponse.empty())

// #region usage
const Admin = Dashboard.layer({
  path: "/resilience", // the default
  authorize: Dashboard.basicAuth({ username: "oncall", password: process.env.DASHBOARD_PASSWORD ?? "" })
})

const AllRoutes = Layer.merge(Routes, Admin)
// #endregion

await Effect.runPromise(Effect.scoped(Layer.build(Layer.provide(AllRoutes, HttpRouter.layer))))
