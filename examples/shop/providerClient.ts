import { Effect, Layer } from "effect"
import { ClientPolicy } from "effect-bulkhead/http"
import { HttpClient, HttpClientRequest, HttpClientResponse } from "effect/http"
import { Delivery } from "./policies.ts"
import { Provider, Quote, QuoteError } from "./Provider.ts"

/** The provider's HTTP API, under the `Delivery` policies. */
export const providerAt = (url: string) =>
  Layer.effect(
    Provider,
    Effect.gen(function*() {
      const client = (yield* HttpClient.HttpClient).pipe(
        HttpClient.mapRequest(HttpClientRequest.prependUrl(url)),
        ClientPolicy.protect(yield* Delivery, { maxBodySize: "64 KiB" }),
        HttpClient.filterStatusOk
      )
      const quote = (product: string) =>
        client.get("/quote", { urlParams: { product } }).pipe(
          Effect.flatMap(HttpClientResponse.schemaBodyJson(Quote)),
          Effect.catchTag(["HttpClientError", "SchemaError"], (cause) => Effect.fail(new QuoteError({ cause })))
        )
      return { quote }
    })
  )
