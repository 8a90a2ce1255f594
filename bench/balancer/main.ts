// npm run bench:balancer [-- seeds]
import { Effect } from "effect"
import { contenders, oneSick, type Run, sicknesses } from "./oneSick.ts"

const seeds = Number(process.argv[2] ?? 5)
if (!Number.isSafeInteger(seeds) || seeds < 1) throw new Error(`Give a number of seeds, not "${process.argv[2]}"`)

const MOST_LOST = 0.0005

const percent = (share: number) => `${(share * 100).toFixed(3)}%`.padStart(8)

/** The share of calls that failed under each seed. */
const losses = async (run: Omit<Run, "seed" | "seconds">) => {
  const shares: Array<number> = []
  for (let seed = 1; seed <= seeds; seed++) {
    shares.push(1 - (await Effect.runPromise(oneSick({ ...run, seconds: 60, seed }))).successRate)
  }
  return shares
}

console.log(
  `11 members, 1,000 calls a second for a minute, a 1 s timeout. Failed calls, best to worst of ${seeds} seeds.`
)
for (const sickness of Object.keys(sicknesses) as Array<Run["sickness"]>) {
  for (const millis of [20, 150]) {
    console.log(`\nMembers take ${millis} ms, and one ${sickness} for 30 s`)
    const results: Array<Array<number>> = []
    for (const contender of Object.keys(contenders) as Array<Run["contender"]>) {
      const shares = await losses({ contender, millis, sickness })
      results.push(shares)
      console.log(`  ${contender.padEnd(14)}${percent(Math.min(...shares))} to ${percent(Math.max(...shares))}`)
    }
    const [ours, ...others] = results
    const bound = sickness === "takes 2 s" ? MOST_LOST : Math.min(...others.flat()) / 2
    if (Math.max(...ours) <= bound) continue
    console.log(`  The Balancer lost more than ${percent(bound).trim()}.`)
    process.exitCode = 1
  }
}
