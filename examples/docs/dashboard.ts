import { Effect, Layer, Redacted } from "effect"
import { Dashboard } from "effect-bulkhead/http"
import { HttpRouter } from "effect/http"

const password = Redacted.make(crypto.randomUUID())

// #region usage
const Admin = Dashboard.layer({
  path: "/resilience", // the default
  authorize: Dashboard.basicAuth({ username: "oncall", password })
})
// #endregion

await Effect.runPromise(Effect.scoped(Layer.build(Layer.provide(Admin, HttpRouter.layer))))
