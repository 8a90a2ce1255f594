import { assert, it } from "@effect/vitest"
import { Effect } from "effect"
import { Arrivals, FakeDependency, Report, Simulation } from "effect-bulkhead/testing"
import { vi } from "vitest"
import { defectOf } from "../support.ts"

const named = (name: string) =>
  Effect.flatMap(FakeDependency.make({ name, latency: 10 }), ({ call }) =>
    Simulation.run({
      duration: "5 seconds",
      workloads: { [name]: { arrivals: Arrivals.steady(10), run: Effect.andThen(call, Effect.fail(name)) } }
    }))

it.effect("the page stands alone, with a table and a chart for each measure that has lines", () =>
  Effect.gen(function*() {
    const html = yield* Report.html({ before: yield* named("quotes"), after: yield* named("quotes") })
    assert.strictEqual(html.match(/<svg/g)?.length, 7)
    assert.strictEqual(html.match(/<table/g)?.length, 4)
    assert.notMatch(html, /<script|<link|<img|src=|href=|NaN|undefined/)
  }))

it.effect("names stay text", () =>
  Effect.gen(function*() {
    const name = `<b x="1">{a|b}&`
    const results = { [name]: yield* named(name) }
    for (const output of [yield* Report.html(results, { title: name }), yield* Report.svg(results, "peak")]) {
      assert.notMatch(output, /<b |x="1"&gt;/)
      assert.include(output.replaceAll("\u200b", ""), "&lt;b x=&quot;1&quot;&gt;{a|b}&amp;")
    }
  }))

it.effect("a wrong argument or an empty chart says so", () =>
  Effect.gen(function*() {
    const result = yield* named("quotes")
    assert.include(yield* defectOf(Report.html({})), "results: expected the result of a simulation")
    assert.include(yield* defectOf(Report.svg(result, "speed" as never)), `measure: expected "throughput" or`)
    assert.include((yield* Effect.flip(Report.svg(result, "gauges"))).message, "nothing to draw")
  }))

it("without the chart library the rest works, and a report says what to install", async () => {
  vi.resetModules()
  vi.doMock("echarts", () => Promise.reject(new Error("Cannot find package")))
  const fresh = await import("effect-bulkhead/testing")
  const workloads = { w: { arrivals: Arrivals.steady(1), run: Effect.void } }
  const result = await Effect.runPromise(fresh.Simulation.run({ duration: 1000, workloads }))
  assert.include((await Effect.runPromise(Effect.flip(fresh.Report.html(result)))).message, "npm install")
  vi.doUnmock("echarts")
})
