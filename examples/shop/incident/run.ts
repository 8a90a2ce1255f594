import { Context, Effect, Layer, Metric, Record, References } from "effect"
import { Status } from "effect-bulkhead"
import { HttpClientRequest } from "effect/http"
import { Database } from "../Database.ts"
import { open, openLoop } from "../demo/load.ts"
import { startProvider } from "../demo/provider.ts"
import { Delivery, Operations } from "../policies.ts"
import { providerAt } from "../providerClient.ts"
import { StoreRoutes } from "../routes.ts"
import { Client, serve } from "../server.ts"
import { DeliveryWatch } from "./DeliveryWatch.ts"
import { NoDelivery } from "./NoDelivery.ts"
import { type Plan, plan as defaultPlan, type Route, routes } from "./plan.ts"
import { type DeliveryResult, type IncidentResult, type Sample, summarize } from "./results.ts"

export interface Progress {
  readonly second: number
  readonly phase: string
  readonly active: number
  readonly queued: number
  readonly inFlight: number
  readonly breaker: string | undefined
}

export interface Options {
  readonly protected: boolean
  readonly plan?: Plan
  /** Called once a second. */
  readonly onProgress?: (progress: Progress) => Effect.Effect<void>
}

const requestFor = (route: Route, url: string) =>
  route === "checkout" ? HttpClientRequest.post(`${url}/checkout/p1`) : HttpClientRequest.get(`${url}/${route}s/p1`)

/** Runs the incident once, in real time, on real loopback servers. */
export const runIncident: (options: Options) => Effect.Effect<IncidentResult> = Effect.fnUntraced(
  function*({ onProgress, plan = defaultPlan, protected: isProtected }: Options) {
    const provider = yield* startProvider(plan.phases[0].providerMillis)
    const watch = new DeliveryWatch(provider)
    const { context, send, url } = yield* open(
      serve(StoreRoutes, 0).pipe(
        Layer.provide([Layer.provide(watch.calls, providerAt(provider.url)), Database.layerDemo(plan.databaseMillis)]),
        Layer.provideMerge([
          Operations.layerWith({ bulkhead: { queue: plan.queue } }),
          isProtected ? Delivery.layer : NoDelivery
        ]),
        Layer.provide(Layer.provide(watch.client, Client))
      )
    )
    const slots = Context.get(context, Operations).bulkhead
    const breaker = isProtected ? Context.get(context, Delivery).breaker : undefined

    let seconds = 0
    const phases = plan.phases.map((phase) => ({
      ...phase,
      endsAt: (seconds += phase.seconds) * 1000,
      samples: { product: [], account: [], checkout: [], estimate: [] } as { [R in Route]: Array<Sample> },
      estimates: 0
    }))
    const deliveries: Array<DeliveryResult> = []

    const sicken = Effect.forEach(phases, (phase) => {
      provider.millis = phase.providerMillis
      deliveries.push(watch.nextPhase())
      return Effect.delay(breaker?.stats ?? Effect.undefined, phase.seconds * 1000)
    })
    const traffic = routes.map((route) =>
      openLoop(
        { rate: plan.rates[route], seconds },
        Effect.fnUntraced(function*(dueAt, sinceDue) {
          const { status, text } = yield* send(requestFor(route, url))
          const phase = phases.find(({ endsAt }) => dueAt < endsAt)!
          phase.samples[route].push({ status, millis: yield* sinceDue })
          if (route === "product" && text.includes(`"days"`)) phase.estimates++
        })
      )
    )
    const progress = openLoop(
      { rate: 1, seconds },
      Effect.fnUntraced(function*(dueAt) {
        if (onProgress === undefined) return
        // In the middle of each second, so that it never falls between two phases.
        yield* Effect.sleep(500)
        const { active, queued } = yield* slots.stats
        const { name: phase } = phases[deliveries.length - 1]
        const state = breaker && (yield* breaker.state)
        yield* onProgress({ second: dueAt / 1000, phase, active, queued, inFlight: watch.inFlight, breaker: state })
      })
    )
    const [breakers] = yield* Effect.all([sicken, progress, ...traffic], { concurrency: "unbounded" })

    const { compartments } = yield* Status.snapshot
    return {
      protected: isProtected,
      phases: phases.map(({ estimates, name, samples }, index) => ({
        name,
        routes: Record.map(samples, summarize),
        estimateRate: estimates / samples.product.length,
        delivery: { ...deliveries[index], rejectionRate: deliveries[index].rejected / deliveries[index].calls },
        breaker: breakers[index]
      })),
      permitsHeld: compartments.reduce((sum, { bulkhead }) => sum + (bulkhead?.active ?? 0), 0)
    }
  },
  Effect.scoped,
  Effect.provideServiceEffect(Metric.MetricRegistry, Effect.sync(() => new Map())),
  Effect.provideService(References.MinimumLogLevel, "Error"),
  Effect.orDie
)
