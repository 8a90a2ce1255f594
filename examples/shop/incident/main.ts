// The incident, without and then with the Delivery policies: npm start
import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import { Console, Effect } from "effect"
import { Delivery, Operations } from "../policies.ts"
import { plan } from "./plan.ts"
import type { IncidentResult } from "./results.ts"
import { type Progress, runIncident } from "./run.ts"
import { table } from "./table.ts"

const slots = Operations.options.bulkhead.limit

const onProgress = ({ active, breaker, inFlight, phase, queued, second }: Progress) =>
  Console.log(
    [
      `${second} s`.padStart(6),
      `provider ${phase.padEnd(9)}`,
      `slots [${"#".repeat(Math.ceil(active / 2)).padEnd(slots / 2, ".")}]`,
      `${String(queued).padStart(3)} waiting`,
      `${String(inFlight).padStart(2)} delivery calls`,
      ...breaker === undefined ? [] : [`breaker ${breaker}`]
    ].join("  ")
  )

const slowPhase = ({ phases }: IncidentResult) => phases.find(({ name }) => name === "slow")!

const main = Effect.gen(function*() {
  const rate = Object.values(plan.rates).reduce((sum, rate) => sum + rate)
  const story = plan.phases.map(({ providerMillis, seconds }) => `${providerMillis} ms for ${seconds} s`)
  yield* Console.log(`A shop with ${slots} slots gets ${rate} requests a second.`)
  yield* Console.log(`Its delivery provider answers in ${story.join(", then ")}.`)

  // Otherwise the first run would be charged for code that has yet to be compiled.
  yield* runIncident({ protected: true, plan: { ...plan, phases: [{ ...plan.phases[0], seconds: 0.5 }] } })

  yield* Console.log("\nUnprotected")
  const before = yield* runIncident({ protected: false, onProgress })
  yield* Console.log(`\nProtected by a Delivery dependency of ${Delivery.options.bulkhead.limit} slots`)
  const after = yield* runIncident({ protected: true, onProgress })

  const gain = (route: "product" | "account") =>
    Math.floor(slowPhase(before).routes[route].p99 / slowPhase(after).routes[route].p99)
  yield* Console.log(`\n${table([before, after])}\n`)
  yield* Console.log(
    `While the provider was slow, protection cut the p99 of product pages ${gain("product")}-fold and of accounts ${
      gain("account")
    }-fold.`
  )
  yield* Console.log(`Permits still held afterwards: ${after.permitsHeld}.`)
})

NodeRuntime.runMain(main)
