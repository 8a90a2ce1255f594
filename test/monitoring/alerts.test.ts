import { assert, describe, it } from "@effect/vitest"
import { Effect } from "effect"
import { readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { execute } from "../installed.ts"
import { noPrometheus, record, RULES, SCRAPE_SECONDS, temporaryFolder } from "./recording.ts"
import { outage, scenarios } from "./scenarios.ts"

const FIRING = `ALERTS{alertstate="firing"}`

const namesIn = (expr: string, minutes: number, names: ReadonlyArray<string>) => ({
  expr: `group by (alertname) (${expr})`,
  eval_time: `${minutes}m`,
  exp_samples: names.map((name) => ({ labels: `{alertname="${name}"}`, value: 1 }))
})

/** Runs one case of `promtool test rules`, and returns its complaints. */
const promtool = Effect.fnUntraced(function*(test: object) {
  const file = join(yield* temporaryFolder, "test.yml")
  const interval = `${SCRAPE_SECONDS}s`
  writeFileSync(
    file,
    JSON.stringify({ rule_files: [RULES], evaluation_interval: interval, tests: [{ interval, ...test }] })
  )
  return yield* Effect.promise(() => execute("promtool", ["test", "rules", file]).then(() => "", String))
})

const alerts = [...readFileSync(RULES, "utf8").matchAll(/- alert: (\w+)/g)].map(([, name]) => name)

describe.skipIf(noPrometheus)("the alerts, on series recorded from the library", () => {
  for (const [name, { fires, minutes, program }] of Object.entries(scenarios)) {
    it.effect(`${name}: ${fires.join(" and ") || "none"}`, () =>
      Effect.gen(function*() {
        const complaints = yield* promtool({
          input_series: yield* record(program, minutes),
          promql_expr_test: [namesIn(FIRING, minutes, fires), namesIn(`last_over_time(${FIRING}[1d])`, minutes, fires)]
        })
        assert.strictEqual(complaints, "")
      }))
  }

  it.effect("an outage in which the breaker refuses 96% or more pages once, and names the compartment", () =>
    Effect.gen(function*() {
      const one = yield* record(outage.program, outage.minutes)
      const total = (outcome: string) =>
        Number(
          one.find(({ series }) => /^dependency_calls/.test(series) && series.includes(outcome))!.values.split(" ").at(
            -1
          )
        )
      assert.isAtLeast(total("refused") / (total("refused") + total("failed")), 0.96)

      const other = one.map(({ series, values }) => ({ series: series.replace(`"one"`, `"two"`), values }))
      const complaints = yield* promtool({
        input_series: [...one, ...other],
        alert_rule_test: [{
          eval_time: `${outage.minutes}m`,
          alertname: "CallsFailing",
          exp_alerts: [{
            exp_labels: { job: "shop", compartment: "delivery", severity: "critical" },
            exp_annotations: { summary: "100% of the calls to delivery fail, time out or are refused." }
          }]
        }]
      })
      assert.strictEqual(complaints, "")
    }))

  // Real processes do not follow a test's clock, so these series are written out.
  it.effect("a pool that keeps losing workers alerts, and one that lost a single worker does not", () =>
    Effect.gen(function*() {
      const losing = (values: string, fires: ReadonlyArray<string>) =>
        promtool({
          input_series: [{ series: `workers_lost_total{compartment="reports",reason="Crashed"}`, values }],
          promql_expr_test: [namesIn(`last_over_time(${FIRING}[1d])`, 15, fires)]
        })
      assert.deepStrictEqual([yield* losing("0+1x30", ["WorkersDying"]), yield* losing("0 1+0x29", [])], ["", ""])
    }))
})

it("every alert is tested, and the manual says what to do about it", () => {
  assert.sameMembers([...new Set(Object.values(scenarios).flatMap(({ fires }) => fires)), "WorkersDying"], alerts)
  const page = readFileSync("docs/going-live.md", "utf8")
  assert.deepStrictEqual(alerts.filter((name) => !page.includes(`\`${name}\``)), [])
})
