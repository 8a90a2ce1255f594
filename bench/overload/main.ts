// Load shedding between real processes on loopback: npm run bench:overload [-- words in the cases' names]
// With the word "alone", no peer is run.
import { type Contender, contenders, shedder, unprotected } from "./contenders.ts"
import { type Handler, handlers } from "./handlers.ts"
import type { Flow } from "./traffic.ts"
import { capacityOf, isRefused, isServed, p99, run, type Setup, stopServers } from "./trials.ts"

const words = process.argv.slice(2).filter((word) => word !== "alone")
const isAlone = process.argv.includes("alone")

const percent = (share: number, digits = 0): string => `${(share * 100).toFixed(digits)}%`
const millis = (time: number): string => Number.isFinite(time) ? `${time.toFixed(time < 20 ? 1 : 0)} ms` : "never"
const nameOf = ({ library, setting }: Contender): string => `${library}, ${setting}`

const results: Array<boolean> = []
const target = (isMet: boolean, text: string): void => {
  results.push(isMet)
  console.log(`  ${isMet ? "met   " : "MISSED"} ${text}`)
}

type Case = (setup: Setup, capacity: number) => Promise<void>

/** The first second is left out for all, as it shows how soon they react and not what they settle on. */
const threefold: Case = async (setup, capacity) => {
  const [from, until] = [1000, 2900]
  const rows = []
  for (const contender of contenders.filter((one) => one !== unprotected && !(isAlone && one.isPeer))) {
    const requests = (await run(contender, setup, [{ perSecond: 3 * capacity, until }])).filter(({ due }) => due > from)
    const goodput = requests.filter(isServed).length * 1000 / (until - from) / capacity
    rows.push({ contender, goodput, p99: p99(requests) })
    console.log(
      `  ${nameOf(contender).padEnd(68)} goodput ${percent(goodput).padStart(4)}   p99 ${millis(p99(requests))}`
    )
  }
  if (isAlone) return
  // Any shedder is quick if it refuses nearly everything, so a setting has to keep the server usefully busy.
  const peers = rows.filter(({ contender }) => contender.isPeer)
  const enough = Math.min(0.8, 0.9 * Math.max(...peers.map(({ goodput }) => goodput)))
  const [best] = peers.filter(({ goodput }) => goodput >= enough).sort((a, b) => a.p99 - b.p99 || b.goodput - a.goodput)
  const own = rows.find(({ contender }) => contender === shedder)!
  console.log(`  The best peer with a goodput of ${percent(enough)} or more: ${nameOf(best.contender)}`)
  target(own.p99 <= best.p99 / 2, `half its p99: ${millis(own.p99)} against ${millis(best.p99)}`)
  target(own.goodput >= best.goodput, `no less goodput: ${percent(own.goodput)} against ${percent(best.goodput)}`)
}

/** Others use half of the capacity, and after a second a flood of twelve times the capacity joins them. */
const flood = (others: ReadonlyArray<string>, headers: string, share: number): Case => async (setup, capacity) => {
  const until = 8000
  const flooding: Flow = { perSecond: 12 * capacity, from: 1000, until, headers }
  const flows = others.map((headers) => ({ perSecond: capacity / 2 / others.length, until, headers }))
  const requests = (await run(shedder, setup, [flooding, ...flows])).filter(({ flow }) => flow !== flooding)
  const served = requests.filter(isServed).length
  target(
    served / requests.length >= share,
    `${percent(share, 1)} of the others succeed: ${served} of ${requests.length}, p99 ${millis(p99(requests))}`
  )
}

const calm: Case = async (setup, capacity) => {
  const requests = await run(shedder, setup, [{ perSecond: 0.6 * capacity, until: capacity < 200 ? 10_000 : 4000 }])
  const refused = requests.filter(isRefused).length
  target(refused < requests.length / 1000, `under 0.1% refused: ${refused} of ${requests.length}`)
}

/** From 60% of capacity to three times, and back. */
const step: Case = async (setup, capacity) => {
  const [from, until] = [500, 2000]
  const flows = [{ perSecond: 0.6 * capacity, until: until + 2000 }, { perSecond: 2.4 * capacity, from, until }]
  const times = (await run(shedder, setup, flows)).filter(isRefused).map(({ answeredAt }) => answeredAt)
  const [first, last] = [Math.min(...times) - from, Math.max(...times) - until]
  target(first >= 0 && first <= 250, `shedding begins within 250 ms: ${millis(first)}`)
  target(times.length > 0 && last <= 1000, `and ends within a second: ${millis(Math.max(0, last))}`)
}

const all = Object.keys(handlers) as Array<Handler>
const tenants = Array.from({ length: 10 }, (_, index) => `x-tenant: ${index}\r\n`)

const cases: ReadonlyArray<readonly [name: string, handlers: ReadonlyArray<Handler>, Case]> = [
  ["threefold load", all, threefold],
  ["flood of low priority", ["10 ms"], flood(["x-priority: high\r\n"], "x-priority: low\r\n", 0.997)],
  ["flood from one tenant", ["10 ms"], flood(tenants, "x-tenant: flood\r\n", 0.99)],
  ["60% load", all, calm],
  ["step", all, step]
]

let ran = 0
for (const [title, kinds, measure] of cases) {
  for (const handler of kinds) {
    for (const connections of ["open", "new"] as const) {
      const name = `${title}, ${handler} handlers, ${connections} connections`
      if (!words.every((word) => name.includes(word))) continue
      const capacity = await capacityOf({ handler, connections })
      console.log(`\n${name} (capacity: ${capacity.toFixed(0)} a second)`)
      await measure({ handler, connections }, capacity)
      ran++
    }
  }
}
stopServers()
if (ran === 0) {
  console.error(
    `No case has ${words.join(" and ")} in its name. Try one of: ${cases.map(([name]) => name).join("; ")}.`
  )
  process.exitCode = 1
} else console.log(`\n${results.filter(Boolean).length} of ${results.length} targets met.`)
