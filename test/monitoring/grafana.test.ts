import { assert, it } from "@effect/vitest"
import { Effect, Layer } from "effect"
import { Balancer, Dependency, Guard } from "effect-bulkhead"
import { PrometheusMetrics } from "effect/observability"
import { spawn } from "node:child_process"
import { once } from "node:events"
import { readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { outcomeOf } from "../http/shutdown/support.ts"
import { call, deadUrl, serve, until } from "../http/support.ts"
import { isolated } from "../shop/inProcess.ts"
import { startShop } from "../shop/process.ts"
import { every, noPrometheus, RULES, temporaryFolder } from "./recording.ts"
import { fleetWithoutStore } from "./scenarios.ts"

interface Dashboard {
  readonly templating: { readonly list: ReadonlyArray<{ readonly type: string; readonly query: string }> }
  readonly panels: ReadonlyArray<
    { readonly targets?: ReadonlyArray<{ readonly expr: string; readonly legendFormat: string }> }
  >
}

const dashboard: Dashboard = JSON.parse(readFileSync("monitoring/grafana.json", "utf8"))

/** What Grafana does with its variables when "All" is chosen. */
const filledIn = (query: string) => query.replaceAll("$__rate_interval", "1m").replace(/\$(job|compartment)/g, ".*")

const startPrometheus = Effect.fnUntraced(function*(targets: Record<string, string>) {
  const folder = yield* temporaryFolder
  const config = join(folder, "prometheus.yml")
  const scrape_configs = Object.entries(targets).map(([job_name, url]) => ({
    job_name,
    static_configs: [{ targets: [new URL(url).host] }]
  }))
  writeFileSync(config, JSON.stringify({ global: { scrape_interval: "500ms" }, rule_files: [RULES], scrape_configs }))
  const url = yield* deadUrl
  const flags = [
    `--config.file=${config}`,
    `--storage.tsdb.path=${folder}/data`,
    `--web.listen-address=${new URL(url).host}`
  ]
  const child = spawn("prometheus", flags, { stdio: "ignore" })
  const closed = once(child, "close")
  yield* Effect.addFinalizer(() => Effect.promise(() => (child.kill("SIGKILL"), closed)))
  yield* until(Effect.promise(() => outcomeOf(`${url}/-/ready`)), (status) => status === 200 || child.exitCode !== null)
  assert.isNull(child.exitCode)
  return Effect.fnUntraced(function*(path: string, params: Record<string, string> = {}) {
    const { text } = yield* call(`${url}/api/v1/${path}?${new URLSearchParams(params).toString()}`)
    assert.strictEqual(JSON.parse(text).status, "success", `${JSON.stringify(params)}: ${text}`)
    return JSON.parse(text).data
  })
})

/** Serves the metrics of the policies that the shop does not use, each refusing some calls. */
const startOthers = Effect.gen(function*() {
  const Never = Guard.define("never", {
    reasons: { No: "says no" },
    make: () => ({ decide: () => Guard.refuse("No") })
  })
  class Paced extends Dependency.Service<Paced>()("paced", {
    rateLimit: { limit: 1, window: "1 hour", quotas: { tokens: { limit: 100, window: "1 hour" } } },
    hedge: { delay: "1 second" }
  }) {}
  class Guarded extends Dependency.Service<Guarded>()("guarded", { guards: [Never()] }) {}
  class Observed extends Dependency.Service<Observed>()("observed", { mode: "observe", bulkhead: { limit: 0 } }) {}
  class Drained extends Dependency.Service<Drained>()("drained", { shed: {} }) {}
  const context = yield* Layer.build(Layer.mergeAll(Paced.layer, Guarded.layer, Observed.layer, Drained.layer))
  const calls = Effect.all([
    Paced.with({ cost: { tokens: 1 } })(Effect.void),
    Guarded.protect(Effect.void),
    Observed.protect(Effect.void),
    Effect.andThen(Drained.drain, Drained.protect(Effect.void))
  ], { mode: "result" })
  yield* every(100, () => Effect.provide(calls, context))
  const empty = yield* Balancer.make({ name: "empty", members: {} })
  yield* every(100, () => empty.run(() => Effect.void))
  yield* Balancer.make({ name: "search", members: { a: "a" } })
  yield* fleetWithoutStore
  return yield* serve(PrometheusMetrics.layerHttp())
})

it.live.skipIf(noPrometheus)(
  "every query of the dashboard has data in a Prometheus that scrapes the shop's incident",
  () =>
    isolated(Effect.gen(function*() {
      const shop = yield* startShop({ DELIVERY_TIMEOUT: "250 millis", DELIVERY_BREAKER_OPEN_FOR: "500 millis" })
      const api = yield* startPrometheus({ shop: shop.url, others: yield* startOthers })
      const query = (expr: string) =>
        Effect.map(api("query", { query: filledIn(expr) }), ({ result }): Array<any> => result)
      yield* until(Effect.delay(query(`up{job="shop"} == 1`), 100), (series) => series.length > 0)
      for (const path of ["provider/slow", "traffic/100"]) yield* call(`${shop.url}/demo/${path}`, { method: "PUT" })

      for (const { expr, legendFormat } of dashboard.panels.flatMap(({ targets = [] }) => targets)) {
        const hasData = (series: Array<any>) => series.some(({ value }) => value[1] !== "NaN")
        const [{ metric }] = yield* until(Effect.delay(query(expr), 10), hasData).pipe(
          Effect.timeoutOrElse({ duration: "1 minute", orElse: () => Effect.die(new Error(`No data for ${expr}`)) })
        )
        assert.containsAllKeys(metric, legendFormat.match(/(?<=\{\{)\w+/g)!, expr)
      }

      const variables = dashboard.templating.list.filter(({ type }) => type === "query").map(({ query }) => {
        const [, selector, label] = /^label_values\((.*), (\w+)\)$/.exec(filledIn(query))!
        return api(`label/${label}/values`, { "match[]": selector })
      })
      const [jobs, compartments] = yield* Effect.all(variables)
      assert.sameMembers(jobs, ["shop", "others"])
      assert.includeMembers(compartments, ["delivery", "operations", "reports", "paced", "payments"])

      // A misspelt name beside an "or" or an "unless" would go unnoticed above.
      const written = readFileSync(RULES, "utf8") + JSON.stringify(dashboard)
      const names = written.match(
        /(?<![:\w])(bulkhead|dependency|breaker|rate_limit|shed|guard|balancer|workers|jobs)_\w+/g
      )!
      const scraped: Array<string> = yield* api("label/__name__/values")
      assert.deepStrictEqual([...new Set(names)].filter((name) => !scraped.includes(name)), [])
    }))
)
