// npm run example:simulate [-- --compare] [-- --chart docs/incident.svg]
import { NodeRuntime } from "@effect/platform-node"
import { Console, Effect } from "effect"
import { Check, Report } from "effect-bulkhead/testing"
import { writeFileSync } from "node:fs"
import { resolve } from "node:path"
import { parseArgs } from "node:util"
import { compare } from "./compare.ts"
import { phases, simulateIncident } from "./incident.ts"

const { values: flags } = parseArgs({
  options: {
    compare: { type: "boolean" },
    report: { type: "string", default: "simulation-report.html" },
    chart: { type: "string" }
  }
})

const replay = Effect.gen(function*() {
  const { result: before } = yield* simulateIncident(false)
  const { result: after } = yield* simulateIncident(true)
  yield* Console.log(`Unprotected\n\n${before.toString()}\n\n\nProtected\n\n${after.toString()}\n`)

  const { from, to } = phases.find(({ name }) => name === "slow")!
  const claim = { workload: "account", whileSick: "estimate", from, to, p99: "50 millis" } as const
  for (const [name, result] of [["Unprotected", before], ["Protected", after]] as const) {
    const verdict = yield* Effect.match(Check.contained(result, claim), {
      onSuccess: () => "accounts stayed within their bounds while the provider was slow.",
      onFailure: ({ message }) => message
    })
    yield* Console.log(`${name}: ${verdict}`)
  }
  yield* Check.noLeaks(after)

  const results = { Unprotected: before, Protected: after }
  const title = `The shop's delivery provider is slow from ${from / 1000} s to ${to / 1000} s`
  writeFileSync(flags.report, yield* Report.html(results, { title }))
  if (flags.chart !== undefined) writeFileSync(flags.chart, `${yield* Report.svg(results, "p99")}\n`)
  yield* Console.log(`\nThe report is in ${resolve(flags.report)}`)
})

NodeRuntime.runMain(flags.compare ? Effect.map(compare, (agrees) => process.exitCode = agrees ? 0 : 1) : replay)
