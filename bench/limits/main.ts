// npm run bench:limits [-- seed [slow]]. With "slow" it prints only the tables for calls that take seconds.
import { Effect } from "effect"
import { Limit } from "effect-bulkhead"
import { Latency } from "effect-bulkhead/testing"
import { aimd, gradient2, vegas } from "./baselines.ts"
import {
  ceiling,
  constant,
  healthy,
  noisy,
  overload,
  type Phase,
  type Run,
  steps,
  type Variant,
  variants,
  wide
} from "./overload.ts"

const seed = Number(process.argv[2] ?? 2024)
if (!Number.isSafeInteger(seed)) throw new Error(`The seed must be a whole number, got "${process.argv[2]}"`)

const MIN_SHARE = 0.9
const MAX_SLOWDOWN = 2
const bounds = { min: 1, max: 200 }
const adaptive = Limit.adaptive(bounds)

/** Each baseline averages over 0, 100 or 1,000 ms: whichever met the target in the most phases. */
const contenders = {
  "Limit.adaptive": adaptive,
  "AIMD": aimd(bounds, 100),
  "Vegas": vegas(bounds, 1000),
  "Gradient2": gradient2(bounds, 100)
}

const tailed: Variant["shape"] = (mean) =>
  Latency.mixture({ weight: 95, latency: noisy(mean / 1.95) }, { weight: 5, latency: noisy(mean * 20 / 1.95) })

const otherCases: Record<string, Partial<Run>> = {
  "Calls of 500 ms": { phases: steps(500, 500, 500) },
  "Calls of 2 s": { phases: steps(2000, 2000, 2000) },
  "5% of calls 20 times slower": { shape: tailed },
  "Capacities 4, 1, 3": { phases: [4, 1, 3].map((capacity) => ({ capacity, unloaded: 50 })) },
  "Starting at 1": { limit: Limit.adaptive({ ...bounds, initial: 1 }) },
  "Starting at 200": { limit: Limit.adaptive({ ...bounds, initial: 200 }) },
  "4 instances": { instances: 4 },
  "10 instances": { instances: 10 }
}

const lasting = (millis: number, shape: Variant["shape"]): Variant => ({ phases: steps(millis, millis, millis), shape })

const slowVariants: Record<string, Variant & Pick<Run, "instances">> = {
  "2 s, constant": lasting(2000, constant),
  "2 s": lasting(2000, noisy),
  "10 s": lasting(10_000, noisy),
  "30 s": lasting(30_000, noisy),
  "10 s, wide": lasting(10_000, wide),
  "10 s, exponential": lasting(10_000, Latency.exponential),
  "10 s, 429s": { ...lasting(10_000, noisy), throttles: true },
  "2 s, 4 instances": { ...lasting(2000, noisy), instances: 4 },
  "10 s, 4 instances": { ...lasting(10_000, noisy), instances: 4 },
  "5 s, 30, 120, 40": { phases: [30, 120, 40].map((capacity) => ({ capacity, unloaded: 5000 })), shape: noisy }
}

const measure = (run: Variant & Pick<Run, "limit"> & Partial<Run>) =>
  Effect.runPromise(overload({ seconds: 120, grace: 30, seed, ...run }))

/** Nothing changes under a fixed limit, so a short run of one phase measures it. */
const bestFixed = async (phase: Phase, variant: Variant) => {
  let best = { limit: 0, throughput: 0, slowdown: 0 }
  for (const times of [0.8, 1, 1.2, 1.5, 1.9]) {
    const limit = Math.round(phase.capacity * times)
    const grace = Math.max(2, phase.unloaded / 100)
    const seconds = Math.ceil(20_000 / ceiling(phase)) + grace
    const [result] = await measure({ ...variant, phases: [phase], instances: 1, limit, seconds, grace })
    if (result.slowdown <= MAX_SLOWDOWN && result.throughput > best.throughput) best = { limit, ...result }
  }
  return best
}

const percent = (share: number): string => `${(share * 100).toFixed(0)}%`

const row = (...cells: Array<string>): void => console.log(`| ${cells.map((cell) => cell.padEnd(18)).join(" | ")} |`)

const head = (...cells: Array<string>): void => {
  console.log()
  row(...cells)
  row(...cells.map(() => "-".repeat(18)))
}

/** Prints each phase's throughput as a share of its yardstick, and says whether all of them met the target. */
const compare = async (labels: Array<string>, run: Parameters<typeof measure>[0], yardsticks: Array<number>) => {
  const phases = (await measure(run)).map(({ failing, slowdown, throughput }, index) => {
    const share = throughput / yardsticks[index]
    const met = share >= MIN_SHARE && slowdown <= MAX_SLOWDOWN
    const text = `${percent(share)}, ${run.throttles ? `${percent(failing)} fail` : `${slowdown.toFixed(2)}x`}`
    return { met, text: met ? text : `**${text}**` }
  })
  row(...labels, ...phases.map(({ text }) => text))
  return phases.every(({ met }) => met)
}

const bestOfEachPhase = async (variant: Variant) => {
  const best = []
  for (const phase of variant.phases) best.push(await bestFixed(phase, variant))
  return best
}

const fastCalls = async () => {
  console.log("\nCalls of 50 ms, beside other algorithms. A phase lasts 120 s, and is judged after 30.")
  head("Variant", "Limit", "Capacity 50", "Capacity 10", "Capacity 80")
  for (const [name, variant] of Object.entries(variants)) {
    const best = await bestOfEachPhase(variant)
    row(name, "Best fixed", ...best.map(({ limit, throughput }) => `${throughput.toFixed(0)}/s at ${limit}`))
    for (const [contender, limit] of Object.entries(contenders)) {
      const met = await compare(["", contender], { ...variant, limit }, best.map(({ throughput }) => throughput))
      if (limit === adaptive && !met) process.exitCode = 1
    }
  }

  console.log("\nLimit.adaptive on changes to the noisy variant. Throughput is against capacity / unloaded latency.")
  head("Case", "Phase 1", "Phase 2", "Phase 3")
  for (const [name, change] of Object.entries(otherCases)) {
    const run = { ...variants.Noisy, limit: adaptive, ...change }
    await compare([name], run, run.phases.map(ceiling))
  }
}

const slowCalls = async () => {
  console.log("\nLimit.adaptive on slow calls. A phase lasts 60 round trips, and is judged after 15.")
  head("Calls", "Phase 1", "Phase 2", "Phase 3")
  for (const [name, variant] of Object.entries(slowVariants)) {
    const roundTrip = variant.phases[0].unloaded / 1000
    const run = { ...variant, limit: adaptive, seconds: 60 * roundTrip, grace: 15 * roundTrip }
    await compare([name], run, (await bestOfEachPhase(variant)).map(({ throughput }) => throughput))
  }

  console.log("\nInstances that share the dependency, in phases of 300 round trips that are judged after 60.")
  head("Calls", "Phase 1", "Phase 2", "Phase 3")
  for (const roundTrip of [2, 10]) {
    const variant = lasting(roundTrip * 1000, noisy)
    const run = { ...variant, limit: adaptive, instances: 4, seconds: 300 * roundTrip, grace: 60 * roundTrip }
    await compare([`${roundTrip} s, 4 instances`], run, (await bestOfEachPhase(variant)).map((best) => best.throughput))
  }

  console.log("\nThe share served of 20 calls a second that take 4 s, when the dependency is never crowded.")
  head("Latency", "Minute 1", "Minute 2", "Minute 3")
  for (const [name, shape] of Object.entries({ Constant: constant, Noisy: noisy, Wide: wide })) {
    row(name, ...(await Effect.runPromise(healthy(adaptive, shape, seed))).map(percent))
  }
}

console.log(`Seed ${seed}. Throughput against the best fixed limit, latency against unloaded. Bold misses the target.`)
await slowCalls()
if (process.argv[3] !== "slow") await fastCalls()
