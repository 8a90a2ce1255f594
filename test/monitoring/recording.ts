import { Duration, Effect, Metric, References, type Scope } from "effect"
import { PrometheusMetrics } from "effect/observability"
import { TestClock } from "effect/testing"
import { spawnSync } from "node:child_process"
import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { root } from "../installed.ts"

export const RULES = join(root, "monitoring/alerts.yml")

export const SCRAPE_SECONDS = 30

/** Where CI is set, a missing program fails the tests instead. */
export const noPrometheus = spawnSync("promtool", ["--version"]).error !== undefined && process.env.CI !== "true"
if (noPrometheus) process.stderr.write("Skipped the tests that need Prometheus: apt-get install prometheus\n")

export const temporaryFolder = Effect.acquireRelease(
  Effect.sync(() => mkdtempSync(join(tmpdir(), "monitoring-"))),
  (folder) => Effect.sync(() => rmSync(folder, { recursive: true, force: true }))
)

export const seconds = Effect.clockWith((clock) => Effect.map(clock.currentTimeMillis, (millis) => millis / 1000))

/** Starts a call at each interval, whether or not earlier ones have ended. It is told its number, from 0. */
export const every = <R>(interval: Duration.Input, call: (index: number) => Effect.Effect<unknown, unknown, R>) =>
  Effect.forkScoped(Effect.gen(function*() {
    for (let index = 0;; index++) {
      yield* Effect.forkChild(Effect.ignore(call(index)), { startImmediately: true })
      yield* Effect.sleep(interval)
    }
  }))

/** Runs a program under the test's clock, and returns its scrapes in the form of promtool's `input_series`. */
export const record = Effect.fnUntraced(
  function*(program: Effect.Effect<unknown, unknown, Scope.Scope>, minutes: number) {
    const scrapes = minutes * 60 / SCRAPE_SECONDS + 1
    const samples = new Map<string, Array<string>>()
    yield* program
    for (let scrape = 0; scrape < scrapes; scrape++) {
      if (scrape > 0) yield* TestClock.adjust(Duration.seconds(SCRAPE_SECONDS))
      for (const [, name, labels, value] of (yield* PrometheusMetrics.format()).matchAll(/^(\w+)\{(.*)\} (\S+)$/gm)) {
        if (name.endsWith("_bucket")) continue
        const series = `${name}{job="shop",instance="one",${labels}}`
        if (!samples.has(series)) samples.set(series, Array(scrapes).fill("_"))
        samples.get(series)![scrape] = value
      }
    }
    return [...samples].map(([series, values]) => ({ series, values: values.join(" ") }))
  },
  Effect.scoped,
  Effect.provideServiceEffect(Metric.MetricRegistry, Effect.sync(() => new Map())),
  Effect.provideService(References.MinimumLogLevel, "None")
)
