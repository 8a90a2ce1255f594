// The numbers of the incident.

export const routes = ["product", "account", "checkout", "estimate"] as const
export type Route = (typeof routes)[number]

export interface Phase {
  readonly name: "healthy" | "slow" | "recovered"
  readonly seconds: number
  /** How long the provider takes over a request that reaches it in this phase, even if its caller gives up. */
  readonly providerMillis: number
}

export interface Plan {
  readonly phases: ReadonlyArray<Phase>
  /** Requests a second, evenly spaced, and sent whether or not earlier ones have been answered. */
  readonly rates: Readonly<Record<Route, number>>
  /** How long each query takes. */
  readonly databaseMillis: number
  /** The queue for the 40 operation slots. It is long, like a thread pool's, so that starvation shows as latency. */
  readonly queue: { readonly size: number; readonly maxWait: number }
}

export const plan: Plan = {
  phases: [
    { name: "healthy", seconds: 3, providerMillis: 20 },
    { name: "slow", seconds: 6, providerMillis: 5000 },
    { name: "recovered", seconds: 6, providerMillis: 20 }
  ],
  rates: { product: 40, account: 30, checkout: 10, estimate: 20 },
  databaseMillis: 5,
  queue: { size: 5000, maxWait: 30_000 }
}
