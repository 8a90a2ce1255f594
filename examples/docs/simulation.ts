import { Effect } from "effect"
import { Dependency } from "effect-bulkhead"
import { Arrivals, FakeDependency, Latency, Report, Simulation } from "effect-bulkhead/testing"
import { mkdtempSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"

const directory = mkdtempSync(join(tmpdir(), "report-"))

// #region run
class Search extends Dependency.Service<Search>()("search", {
  timeout: "1 second",
  bulkhead: { limit: 8, queue: { size: 8, maxWait: "100 millis" } },
  retry: { times: 2 },
  idempotent: true
}) {}

const simulation = Effect.gen(function*() {
  const index = yield* FakeDependency.make({
    name: "index",
    latency: Latency.lognormal({ median: "40 millis", p99: "200 millis" }),
    capacity: 20,
    changes: [{ at: "20 seconds", failureRate: 0.3 }, { at: "40 seconds", failureRate: 0 }]
  })
  return yield* Simulation.run({
    duration: "1 minute",
    instances: 3,
    layer: Search.layer,
    workloads: {
      queries: {
        arrivals: Arrivals.poisson(200),
        changes: [{ at: "30 seconds", arrivals: Arrivals.poisson(400) }],
        run: Search.protect(index.call)
      }
    }
  })
})

const result = await Effect.runPromise(simulation)
console.log(result)
// #endregion

// #region report
const page = await Effect.runPromise(Report.html(result, { title: "Search under load" }))
writeFileSync(join(directory, "report.html"), page)
// #endregion
rmSync(directory, { recursive: true })
