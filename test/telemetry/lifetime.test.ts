import { assert, describe, it } from "@effect/vitest"
import { Effect, Exit, Layer, Metric, Scope } from "effect"
import { Bulkhead, CircuitBreaker, Dependency, Timeout } from "effect-bulkhead"
import { FetchHttpClient } from "effect/http"
import { OtlpExporter, OtlpMetrics, OtlpSerialization, PrometheusMetrics } from "effect/observability"
import { TestClock } from "effect/testing"
import { createServer } from "node:http"
import type { AddressInfo } from "node:net"
import { json } from "node:stream/consumers"
import { heapUsed, observed, start, startMany } from "../support.ts"

class Delivery extends Dependency.Service<Delivery>()("delivery", { timeout: "1 minute", bulkhead: { limit: 2 } }) {}

const deliver = (times: number) => Effect.replicateEffect(Delivery.protect(Effect.void), times)
const scrape = Effect.map(PrometheusMetrics.format(), (text) => text.split("\n"))
const DB = `compartment="db",scope="process"`

const open = Effect.fnUntraced(function*<A>(make: Effect.Effect<A, never, Scope.Scope>) {
  const scope = yield* Scope.make()
  return [yield* Scope.provide(make, scope), Scope.close(scope, Exit.void)] as const
})

const churn = (from: number, to: number) =>
  Effect.forEach(
    Array.from({ length: to - from }, (_, index) => `tenant-${from + index}`),
    (name) => Effect.scoped(Effect.flatMap(Bulkhead.make({ name, limit: 1 }), (bulkhead) => bulkhead(Effect.void))),
    { discard: true }
  )

describe("a counter or histogram", () => {
  it.effect("keeps what an unnamed policy counted when it closes beside another", () =>
    observed(() =>
      Effect.gen(function*() {
        const [first, closeFirst] = yield* open(Timeout.make(10))
        const [second] = yield* open(Timeout.make(10))
        yield* startMany(3, first(Effect.never))
        yield* start(second(Effect.never))
        yield* TestClock.adjust(10)
        const before = yield* scrape
        assert.match(before.join("\n"), /^timeout_expirations_total\{.*\} 4$/m)
        yield* closeFirst
        assert.deepStrictEqual(yield* scrape, before)
      })
    ))

  it.effect("goes on from where it was when a layer is rebuilt", () =>
    observed(() =>
      Effect.gen(function*() {
        yield* Effect.provide(deliver(100), Delivery.layer)
        const lines = yield* Effect.provide(Effect.andThen(deliver(3), scrape), Delivery.layer)
        assert.includeMembers(lines, [
          `bulkhead_admitted_total{compartment="delivery",scope="process"} 103`,
          `bulkhead_call_duration_count{compartment="delivery",scope="process"} 103`,
          `bulkhead_limit{compartment="delivery",scope="process"} 2`
        ])
      })
    ))

  it.effect("does not fall by a rounding error when the order of its parts changes", () =>
    observed(() =>
      Effect.gen(function*() {
        const closes = yield* Effect.forEach([100, 200, 300], (millis) =>
          Effect.gen(function*() {
            const [bulkhead, close] = yield* open(Bulkhead.make({ name: "db", limit: 1 }))
            yield* start(bulkhead(Effect.sleep(millis)))
            return close
          }))
        yield* TestClock.adjust(300)
        const saturated = Effect.map(scrape, (lines) => lines.find((line) => line.startsWith("bulkhead_saturated")))
        const before = yield* saturated
        assert.closeTo(Number(before!.split(" ")[1]), 0.6, 1e-9)
        for (const close of closes.reverse()) assert.strictEqual(yield* Effect.andThen(close, saturated), before)
      })
    ))

  it.effect("does not fall between two scrapes, however many names come and go between them", () =>
    observed(() =>
      Effect.gen(function*() {
        yield* Effect.provide(Effect.andThen(deliver(100), scrape), Delivery.layer)
        yield* churn(0, 500)
        const lines = yield* Effect.provide(Effect.andThen(deliver(3), scrape), Delivery.layer)
        assert.include(lines, `bulkhead_call_duration_count{compartment="delivery",scope="process"} 103`)
      })
    ))
})

describe("policies of one name", () => {
  it.effect("show the series that only a later one has, and its gauges only while it lives", () =>
    observed(() =>
      Effect.gen(function*() {
        yield* open(Bulkhead.make({ name: "db", limit: 1 }))
        const [later, close] = yield* open(Bulkhead.make({ name: "db", limit: 4, partitions: { reports: { max: 1 } } }))
        yield* startMany(2, later.with({ partition: "reports" })(Effect.sleep(10)))
        const refused = `bulkhead_rejections_total{${DB},reason="PartitionFull"} 1`
        assert.includeMembers(yield* scrape, [
          refused,
          `bulkhead_partition_active{${DB},partition="reports"} 1`,
          `bulkhead_limit{${DB}} 5`
        ])
        yield* Effect.andThen(TestClock.adjust(10), close)
        assert.includeMembers(yield* scrape, [refused, `bulkhead_limit{${DB}} 1`])
        assert.notInclude((yield* scrape).join(), "bulkhead_partition_active")
      })
    ))

  it.effect("stay apart under different metric attributes", () =>
    observed(() =>
      Effect.gen(function*() {
        for (const [region, limit] of [["eu", 1], ["us", 2]] as const) {
          const make = Bulkhead.make({ name: "db", limit })
          yield* open(Effect.provideService(make, Metric.CurrentMetricAttributes, { region }))
        }
        assert.includeMembers(yield* scrape, [
          `bulkhead_limit{${DB},region="eu"} 1`,
          `bulkhead_limit{${DB},region="us"} 2`
        ])
      })
    ))
})

describe("closed policies", () => {
  it.effect("report no state: a breaker that was open is not open for ever", () =>
    observed(() =>
      Effect.gen(function*() {
        const [breaker, close] = yield* open(CircuitBreaker.make({ name: "db" }))
        yield* Effect.andThen(breaker.forceOpen, Effect.ignore(breaker(Effect.void)))
        yield* close
        assert.include(yield* scrape, `breaker_rejections_total{compartment="db"} 1`)
        assert.notInclude((yield* scrape).join(), "breaker_state")
      })
    ))

  it.effect("keep the 5,000 newest series, and no more memory, as names churn", () =>
    observed(() =>
      Effect.gen(function*() {
        const heapAfter = (from: number) =>
          Effect.map(Effect.andThen(churn(from, from + 500), Effect.asVoid(Metric.snapshot)), heapUsed)
        yield* heapAfter(0)
        const before = yield* heapAfter(500)
        yield* heapAfter(1000)
        assert.isBelow((yield* heapAfter(1500)) - before, 2_000_000)
        const names = (yield* Metric.snapshot).map(({ attributes }) => attributes?.compartment)
        assert.lengthOf(names, 5000)
        assert.include(names, "tenant-1999")
      })
    ))

  it.live("are not kept alive by their metrics, and nor is their context", () =>
    observed(() =>
      Effect.gen(function*() {
        const use = Effect.suspend(() => {
          // A policy keeps the context that it was made in, so this lives as long as either does.
          const marker = {}
          return deliver(1).pipe(
            Effect.provide(Delivery.layer),
            Effect.annotateLogs({ marker }),
            Effect.as(new WeakRef(marker))
          )
        })
        const markers = yield* Effect.replicateEffect(use, 3)
        // V8 itself can hold an object a little longer: a WeakRef until its task ends, a compiler job until it is done.
        for (let tries = 0; tries < 100 && markers[0].deref() !== undefined; tries++) {
          yield* Effect.sleep(10)
          heapUsed()
        }
        assert.isUndefined(markers[0].deref())
        assert.include(yield* scrape, `bulkhead_admitted_total{compartment="delivery",scope="process"} 3`)
      })
    ))
})

describe("an OTLP collector", () => {
  const collector = Effect.fnUntraced(function*(temporality: OtlpMetrics.AggregationTemporality) {
    const exports: Array<OtlpMetrics.MetricsData> = []
    const server = createServer(async (request, response) => {
      exports.push(await json(request) as OtlpMetrics.MetricsData)
      response.setHeader("connection", "close").end("{}")
    })
    yield* Effect.acquireRelease(
      Effect.promise(() => new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve))),
      () => Effect.sync(() => server.close())
    )
    const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1/metrics`
    return {
      // On the TestClock it exports only when flushed or closed.
      otlp: Layer.provide(OtlpMetrics.layer({ url, temporality, resource: { serviceName: "job" } }), [
        OtlpSerialization.layerJson,
        FetchHttpClient.layer
      ]),
      /** Calls admitted and calls timed, in each export. */
      received: () =>
        exports.map(({ resourceMetrics }) => {
          const find = (id: string) => resourceMetrics[0].scopeMetrics[0].metrics.find(({ name }) => name === id)
          return [
            find("bulkhead.admitted.total")?.sum?.dataPoints[0].asDouble,
            find("bulkhead.call.duration")?.histogram?.dataPoints[0].count
          ]
        })
    }
  })

  const orders: Record<string, (otlp: Layer.Layer<OtlpExporter.Flusher>) => Layer.Layer<Delivery>> = {
    "closes last": (otlp) => Layer.provide(Delivery.layer, otlp),
    "closes first": (otlp) => Layer.provideMerge(otlp, Delivery.layer),
    "is merged in": (otlp) => Layer.mergeAll(Delivery.layer, otlp)
  }

  for (const [order, layer] of Object.entries(orders)) {
    it.effect(`gets a short job's metrics when the exporter ${order}`, () =>
      observed(() =>
        Effect.gen(function*() {
          const { otlp, received } = yield* collector("cumulative")
          yield* Effect.provide(deliver(7), layer(otlp))
          assert.deepStrictEqual(received(), [[7, 7]])
        })
      ))
  }

  it.effect("gets exact deltas across a rebuilt layer", () =>
    observed(() =>
      Effect.gen(function*() {
        const { otlp, received } = yield* collector("delta")
        const flush = OtlpExporter.Flusher.use((flusher) => flusher.flush)
        const job = (calls: number) => Effect.provide(Effect.andThen(deliver(calls), flush), Delivery.layer)
        yield* Effect.provide(Effect.andThen(job(100), job(3)), otlp)
        assert.deepStrictEqual(received(), [[100, 100], [3, 3], [0, 0]])
      })
    ))
})
