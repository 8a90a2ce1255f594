import { Clock, Effect, Random } from "effect"

// The usual ways to balance, each as it is commonly described. None of them looks at errors.

/** Makes a function that runs work at one of `count` members. */
export type Baseline = (count: number) => <A, E>(work: (index: number) => Effect.Effect<A, E>) => Effect.Effect<A, E>

export const roundRobin: Baseline = (count) => {
  let next = 0
  return (work) => Effect.suspend(() => work(next++ % count))
}

interface Load {
  pending: number
  latency: number
  measuredAt: number
}

/** Where peak EWMA starts, and how quickly it forgets a peak: the defaults of Linkerd's proxy. */
const FIRST_LATENCY = 30
const DECAY = 10_000

const kept = (load: Load, now: number) => Math.exp((load.measuredAt - now) / DECAY)

const betterOfTwo = (cost: (load: Load, now: number) => number): Baseline => (count) => {
  const loads = Array.from({ length: count }, (): Load => ({ pending: 0, latency: FIRST_LATENCY, measuredAt: 0 }))
  return Effect.fnUntraced(function*(work) {
    const startedAt = yield* Clock.currentTimeMillis
    const a = Math.floor((yield* Random.next) * count)
    const b = (a + 1 + Math.floor((yield* Random.next) * (count - 1))) % count
    const index = cost(loads[a], startedAt) <= cost(loads[b], startedAt) ? a : b
    const load = loads[index]
    load.pending++
    const exit = yield* Effect.exit(work(index))
    const now = yield* Clock.currentTimeMillis
    const took = now - startedAt
    load.pending--
    load.latency = Math.max(took, took + (load.latency - took) * kept(load, now))
    load.measuredAt = now
    return yield* exit
  })
}

export const leastLoaded: Baseline = betterOfTwo(({ pending }) => pending)

export const peakEwma: Baseline = betterOfTwo((load, now) => load.latency * kept(load, now) * (load.pending + 1))
