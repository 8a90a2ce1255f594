import { Layer } from "effect"
import { Dependency } from "effect-bulkhead"
import { ServerPolicy } from "effect-bulkhead/http"
import { HttpRouter, type HttpServerRequest, HttpServerResponse } from "effect/http"
import { strictEqual } from "node:assert"

const Routes = HttpRouter.add("GET", "/search", HttpServerResponse.text("found"))

// #region server
class Api extends Dependency.Service<Api>()("api", { shed: {}, timeout: "1 second" }) {}

const policyFor = ({ headers, url }: HttpServerRequest.HttpServerRequest) =>
  Api.with({ key: headers["x-tenant"], priority: url.startsWith("/prefetch") ? "low" : "normal" })

const Protected = Routes.pipe(Layer.provide(ServerPolicy.layer(policyFor)))
// #endregion

const { dispose, handler } = HttpRouter.toWebHandler(Layer.provideMerge(Protected, Api.layer), { disableLogger: true })
strictEqual(await (await handler(new Request("http://localhost/search"))).text(), "found")
await dispose()
