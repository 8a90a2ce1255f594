import { Effect, Layer } from "effect"
import { Rejection } from "effect-bulkhead"
import { HttpClient } from "effect/http"
import type { DemoProvider } from "../demo/provider.ts"
import { Provider } from "../Provider.ts"
import type { DeliveryResult } from "./results.ts"

const empty = (): DeliveryResult => ({
  calls: 0,
  rejected: 0,
  failed: 0,
  peakInFlight: 0,
  received: 0,
  providerPeak: 0
})

/** Counts on both sides of the policies and at the provider, so that no figure rests on the policies' own word. */
export class DeliveryWatch {
  inFlight = 0
  private current = empty()
  private readonly provider: DemoProvider

  constructor(provider: DemoProvider) {
    this.provider = provider
    provider.onRequest = () => {
      this.current.received++
      this.current.providerPeak = Math.max(this.current.providerPeak, provider.working + 1)
      return false
    }
  }

  /** Starts a phase, and returns the counts that it will fill. */
  nextPhase(): DeliveryResult {
    this.current = { ...empty(), peakInFlight: this.inFlight, providerPeak: this.provider.working }
    return this.current
  }

  /** Goes under the policies. The provider sends its headers and body together, so a request is open until then. */
  readonly client = Layer.effect(
    HttpClient.HttpClient,
    HttpClient.HttpClient.useSync(HttpClient.transformResponse((send) =>
      Effect.acquireUseRelease(
        Effect.sync(() => this.current.peakInFlight = Math.max(this.current.peakInFlight, ++this.inFlight)),
        () => send,
        () => Effect.sync(() => this.inFlight--)
      )
    ))
  )

  /** Goes over the policies. */
  readonly calls = Layer.effect(
    Provider,
    Provider.useSync(({ quote }) => ({
      quote: (productId) =>
        Effect.suspend(() => {
          const counts = this.current
          counts.calls++
          return Effect.tapError(
            quote(productId),
            (error) => Effect.sync(() => Rejection.isRejection(error) ? counts.rejected++ : counts.failed++)
          )
        })
    }))
  )
}
