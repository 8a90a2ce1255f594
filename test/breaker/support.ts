import { Effect, Random } from "effect"
import { CircuitBreaker, Execution, type Policy } from "effect-bulkhead"
import { resultOf } from "../support.ts"

type Key = string | number | undefined

export const makeBreaker = (settings: CircuitBreaker.Settings = {}) =>
  CircuitBreaker.make({ name: "hooks", ...settings })

export const range = (length: number, from = 0): Array<number> => Array.from({ length }, (_, i) => from + i)

export const repeated = <A>(times: number, ...keys: Array<A>): Array<A> => range(times).flatMap(() => keys)

export const down = Effect.fail("down")

/** Calls once for each key in turn, and counts what became of the calls. */
export const callEach = Effect.fnUntraced(
  function*<K extends Key>(policy: Policy.Policy<unknown>, keys: Iterable<K>, isDead: (key: K) => boolean) {
    const seen = { ok: 0, failed: 0, deadRefused: 0, healthyRefused: 0 }
    for (const key of keys) {
      const dead = isDead(key)
      const result = yield* resultOf(Execution.with({ key })(policy(dead ? down : Effect.void)))
      seen[result === "ok" ? "ok" : result === "down" ? "failed" : dead ? "deadRefused" : "healthyRefused"]++
    }
    return seen
  }
)

export const all = () => true
export const none = () => false

/** Numbers from 0 to below 1. */
export const seeded = (seed: number): () => number => {
  const random = Effect.runSync(Random.withSeed(Random.Random.useSync((random) => random), seed))
  return () => random.nextDoubleUnsafe()
}
