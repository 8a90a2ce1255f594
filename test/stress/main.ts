// npm run stress [-- seed]
import { Effect } from "effect"
import { stressCore } from "./core.ts"
import { stressIncident } from "./incident.ts"
import { stressShop } from "./shop.ts"
import { stressHeap, stressTogether } from "./together.ts"

const seed = Number(process.argv[2] ?? 1)

/** A fault names its world's seed. Given as the argument, that world comes first. */
function* seedsFor(seconds: number) {
  const end = performance.now() + seconds * 1000
  for (let next = seed; performance.now() < end; next++) yield next
}

const megabytes = (bytes: number) => `${(bytes / 1e6).toFixed(2)} MB`

console.log(
  "Together, the policies kept every limit and quota, and repeated no effect.",
  await stressTogether(seedsFor(15))
)
console.log(`Their heap grew by ${megabytes(await stressHeap(seed, 30_000))} over the last 20,000 calls of a long run.`)

await Effect.gen(function*() {
  const { heapGrowth, results } = yield* stressCore({ calls: 5_000_000, seed })
  console.log("No limit was passed, every caller settled and every permit came back.", results)
  console.log(`The heap grew by ${megabytes(heapGrowth)} over the last three quarters.`)
  yield* stressShop({ seconds: 40, seed })
  yield* stressIncident
}).pipe(Effect.timeout("15 minutes"), Effect.runPromise)
