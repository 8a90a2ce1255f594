import { Effect, Layer, Logger } from "effect"
import { WorkerPool } from "effect-bulkhead/workers"
import { Tasks, TooLarge } from "./tasks.ts"

const countPrimes = (below: number): number => {
  const composite = new Uint8Array(Math.max(below, 0))
  let count = 0
  for (let n = 2; n < below; n++) {
    if (composite[n] === 1) continue
    count++
    for (let multiple = n * n; multiple < below; multiple += n) composite[multiple] = 1
  }
  return count
}

// #region serve
WorkerPool.serve(
  Tasks,
  Tasks.toLayer({
    CountPrimes: ({ below }) =>
      below > 1e8 ? Effect.fail(new TooLarge({ max: 1e8 })) : Effect.sync(() => countPrimes(below))
  }).pipe(Layer.provideMerge(Logger.layer([Logger.consoleJson])))
)
// #endregion
