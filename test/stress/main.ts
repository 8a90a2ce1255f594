// npm run stress [-- seed]
import { Effect } from "effect"
import { stressCore } from "./core.ts"
import { stressIncident } from "./incident.ts"
import { stressShop } from "./shop.ts"

const seed = Number(process.argv[2] ?? 1)

await Effect.gen(function*() {
  const { heapGrowth, results } = yield* stressCore({ calls: 5_000_000, seed })
  console.log("No limit was passed, every caller settled and every permit came back.", results)
  console.log(`The heap grew by ${(heapGrowth / 1e6).toFixed(2)} MB over the last three quarters.`)
  yield* stressShop({ seconds: 40, seed })
  yield* stressIncident
}).pipe(Effect.timeout("15 minutes"), Effect.runPromise)
