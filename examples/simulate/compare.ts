// The simulated incident beside the real one, which runs in real time on loopback HTTP servers.
import { Console, Effect } from "effect"
import { runIncident } from "../shop/incident/run.ts"
import { simulateIncident } from "./incident.ts"

const TOLERANCE = 0.1

const sum = (values: ReadonlyArray<number>) => values.reduce((total, value) => total + value, 0)

const figures = Effect.fnUntraced(function*(isProtected: boolean) {
  const shop = isProtected ? "protected" : "unprotected"
  yield* Console.log(`Running the ${shop} shop for real...`)
  const real = (yield* runIncident({ protected: isProtected })).phases.map(({ delivery }) => delivery)
  const { quotes, result } = yield* simulateIncident(isProtected)
  return [
    {
      name: `${shop}: quotes rejected, %`,
      simulated: 100 * quotes.rejected / quotes.calls,
      real: 100 * sum(real.map(({ rejected }) => rejected)) / sum(real.map(({ calls }) => calls))
    },
    {
      name: `${shop}: peak of calls in flight`,
      simulated: result.total.dependencies.provider.peak,
      real: Math.max(...real.map(({ peakInFlight }) => peakInFlight))
    }
  ]
})

/** Prints both, and says whether they agree. */
export const compare = Effect.gen(function*() {
  const rows = (yield* Effect.forEach([false, true], figures)).flat()
    .map((row) => ({ ...row, gap: row.simulated === row.real ? 0 : Math.abs(row.simulated / row.real - 1) }))
  const line = (name: string, ...cells: Array<string>) => name.padEnd(38) + cells.map((c) => c.padStart(11)).join("")
  yield* Console.log(`\n${line("", "simulated", "real", "gap")}`)
  for (const { gap, name, real, simulated } of rows) {
    yield* Console.log(line(name, simulated.toFixed(1), real.toFixed(1), `${(gap * 100).toFixed(1)}%`))
  }
  const agrees = rows.every(({ gap }) => gap <= TOLERANCE)
  yield* Console.log(`\nThe simulation is ${agrees ? "" : "not "}within ${TOLERANCE * 100}% of the real run.`)
  return agrees
})
