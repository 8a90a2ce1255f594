import { assert, describe, it } from "@effect/vitest"
import { Effect, Exit, Fiber, Latch, Layer, Metric, Schedule, Schema, Scope, Stream } from "effect"
import { Bulkhead, Dependency, Fallback, RateLimit, Status } from "effect-bulkhead"
import { FakeDependency } from "effect-bulkhead/testing"
import { PrometheusMetrics } from "effect/observability"
import { TestClock } from "effect/testing"
import { readFileSync } from "node:fs"
import { observed, start, startMany } from "../support.ts"

class Delivery extends Dependency.Service<Delivery>()("delivery", {
  description: "Owned by logistics",
  timeout: "1 second",
  bulkhead: { limit: 1, queue: { size: 1, maxWait: "1 minute" }, stuckAfter: "5 seconds" },
  breaker: { minimumCalls: 4 },
  retry: { times: 1, schedule: Schedule.spaced(10) }
}) {}

const later = Fallback.when(Delivery.refused, () => Effect.void)
const scrape = Effect.map(PrometheusMetrics.format(), (text) => text.split("\n"))

/** One call succeeds, one waits and then hangs for good, and one is refused. Before them, one failed twice. */
const incident = Effect.gen(function*() {
  const provider = yield* FakeDependency.make({ ignoresCancellation: true })
  yield* start(Delivery.with({ idempotent: true })(Effect.fail("down")))
  yield* TestClock.adjust(10)
  yield* startMany(3, provider.call.pipe(Delivery.protect, later))
  yield* TestClock.adjust(200)
  yield* provider.finish
  yield* TestClock.adjust("6 seconds")
})

describe("metrics", () => {
  it.effect("tell the story of an incident, with rejections apart from failures", () =>
    observed(() =>
      Effect.gen(function*() {
        yield* incident
        const of = `compartment="delivery"`
        const gate = `${of},scope="process"`
        assert.includeMembers(yield* scrape, [
          ...["limit", "active", "abandoned", "stuck"].map((gauge) => `bulkhead_${gauge}{${gate}} 1`),
          `bulkhead_queued{${gate}} 0`,
          `bulkhead_admitted_total{${gate}} 4`,
          `bulkhead_calls_total{${gate},outcome="failed"} 2`,
          `bulkhead_calls_total{${gate},outcome="timedOut"} 1`,
          `bulkhead_rejections_total{${gate},reason="Full"} 1`,
          `bulkhead_saturated_time_total{${gate}} 6.2`,
          `bulkhead_wait_duration_bucket{${gate},le="0.1"} 3`,
          `bulkhead_wait_duration_bucket{${gate},le="0.25"} 4`,
          `bulkhead_call_duration_sum{${gate}} 0.2`,
          `breaker_state{${of},state="Open"} 1`,
          `breaker_state{${of},state="Closed"} 0`,
          `breaker_openings_total{${of}} 1`,
          `timeout_expirations_total{${of}} 1`,
          `retry_attempts_total{${of}} 1`,
          `fallback_calls_total{${of}} 1`
        ])
      }).pipe(Effect.provide(Delivery.layer))
    ))

  it.effect("keep a name as text, never carry a key, and lose their gauges when their Scope closes", () =>
    observed(() =>
      Effect.gen(function*() {
        const scope = yield* Scope.make()
        const bulkhead = yield* Scope.provide(Bulkhead.make({ name: `a"}\nb`, limit: 1 }), scope)
        yield* startMany(2, bulkhead.with({ key: "tenant-7" })(Effect.never))
        assert.include(yield* scrape, String.raw`bulkhead_active{compartment="a\"}\nb",scope="process"} 1`)
        assert.notInclude((yield* scrape).join(), "tenant-7")
        yield* Scope.close(scope, Exit.void)
        assert.deepStrictEqual((yield* Metric.snapshot).filter(({ type }) => type === "Gauge"), [])
        assert.deepStrictEqual((yield* Status.snapshot).compartments, [])
      })
    ))

  it.effect("are all listed in the docs", () =>
    observed(() => {
      class Everything extends Dependency.Service<Everything>()("everything", {
        timeout: 1,
        rateLimit: { limit: 1, window: 1 },
        bulkhead: { limit: 1, partitions: { a: {} } },
        breaker: {},
        hedge: { delay: 1 },
        retry: {}
      }) {}
      return Effect.gen(function*() {
        const docs = readFileSync("docs/observability.md", "utf8")
        const names = new Set((yield* Metric.snapshot).map(({ id }) => id))
        assert.isAbove(names.size, 20)
        assert.deepStrictEqual([...names].filter((name) => !docs.includes(`\`${name}\``)), [])
      }).pipe(Effect.provide(Layer.provide(Everything.layer, RateLimit.layerMemory)))
    }))
})

describe("events and logs", () => {
  it.effect("an incident is a few events, and only its changes of state are logged", () =>
    observed(({ events, logs }) =>
      Effect.gen(function*() {
        yield* incident
        assert.deepStrictEqual(
          (yield* events).map(({ _tag }) => _tag),
          ["Retried", "Rejected", "FallbackUsed", "TimedOut", "Abandoned", "BreakerChanged", "Stuck"]
        )
        const { breaker, bulkhead } = yield* Delivery
        yield* Effect.all([bulkhead.resize(3), breaker.forceOpen, breaker.forceOpen, breaker.reset])
        assert.deepStrictEqual(logs.map((line) => line.replace(/[:,] .*/, "")), [
          `Warn Circuit breaker "delivery" went from Closed to Open for 30s`,
          `Warn A call to "delivery" was not retried`,
          `Warn Bulkhead "delivery" has stuck work`,
          `Info Bulkhead "delivery" resized from 1 to 3`,
          `Warn Circuit breaker "delivery" went from Open to ForcedOpen by hand`,
          `Info Circuit breaker "delivery" went from ForcedOpen to Closed by hand`
        ])
      }).pipe(Effect.provide(Delivery.layer))
    ))

  it.effect("a subscriber that stalls blocks nobody, and keeps only the newest 1,024", () =>
    observed(() =>
      Effect.gen(function*() {
        const bulkhead = yield* Bulkhead.make({ name: "db", limit: 0 })
        const stalled = yield* Latch.make()
        const subscriber = yield* start(Status.events.pipe(
          Stream.tap(() => stalled.await),
          Stream.takeUntil(({ _tag }) => _tag === "Resized"),
          Stream.runCount
        ))
        yield* Effect.andThen(Effect.ignore(bulkhead(Effect.void)), TestClock.adjust(0))
        yield* Effect.replicateEffect(Effect.ignore(bulkhead(Effect.void)), 5000)
        yield* Effect.andThen(bulkhead.resize(1), stalled.open)
        assert.strictEqual(yield* Fiber.join(subscriber), 1 + 1024)
      })
    ))
})

it.effect("rejections, waits, retries and fallbacks annotate the current span", () =>
  Effect.gen(function*() {
    const traced = (work: Effect.Effect<void, string>) =>
      start(
        work.pipe(
          Delivery.with({ idempotent: true }),
          later,
          Effect.ignore,
          Effect.andThen(Effect.currentSpan),
          Effect.withSpan("request")
        )
      )
    const requests = yield* Effect.forEach([Effect.sleep(30), Effect.fail("down"), Effect.void], traced)
    yield* TestClock.adjust(40)
    assert.deepStrictEqual((yield* Fiber.joinAll(requests)).map((span) => Object.fromEntries(span.attributes)), [
      {},
      { "bulkhead.wait_ms": 30, "retry.count": 1 },
      { "rejection.compartment": "delivery", "rejection.reason": "Full", "fallback.used": true }
    ])
  }).pipe(Effect.provide(Delivery.layer)))

describe("the status", () => {
  it.effect("joins a dependency's policies in one compartment, says why it is degraded, and fits its Schema", () =>
    observed(() =>
      Effect.gen(function*() {
        assert.strictEqual((yield* Status.snapshot).health, "healthy")
        yield* incident
        const json = Schema.fromJsonString(Status.Status)
        const { compartments, health } = Schema.decodeSync(json)(Schema.encodeSync(json)(yield* Status.snapshot))
        assert.strictEqual(health, "degraded")
        assert.lengthOf(compartments, 1)
        assert.deepNestedInclude(compartments[0], {
          name: "delivery",
          description: "Owned by logistics",
          scope: "process",
          problems: ["the circuit breaker is open", "stuck work holds 1 of 1 permits"],
          "bulkhead.rejections.Full": 1,
          "breaker.state": "Open"
        })
      }).pipe(Effect.provide(Delivery.layer))
    ))

  it.effect("reports a layer that is provided for each request, with the remedy, and logs it once", () =>
    observed(({ logs }) =>
      Effect.gen(function*() {
        const requests = yield* startMany(3, Effect.provide(Delivery.protect(Effect.never), Delivery.layer))
        const { compartments } = yield* Status.snapshot
        assert.lengthOf(compartments, 3)
        assert.match(compartments[0].problems[0], /^3 live bulkheads are named "delivery".* Provide the layer once/)
        assert.lengthOf(logs, 1)
        assert.include(yield* scrape, `bulkhead_active{compartment="delivery",scope="process"} 3`)
        yield* Fiber.interruptAll(requests.slice(0, 2))
        assert.strictEqual((yield* Status.snapshot).health, "healthy")
        assert.include(yield* scrape, `bulkhead_active{compartment="delivery",scope="process"} 1`)
      })
    ))
})
