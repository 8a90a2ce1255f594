// The files of a worker share one loaded Effect, which saves a third of a second each. They share nothing else.
import { Context, Metric } from "effect"
import { afterAll, vi } from "vitest"

afterAll(() => {
  Context.get(Context.empty(), Metric.MetricRegistry).clear()
  vi.resetModules()
})
