import { ok } from "node:assert"
import { type Findings, runWorld } from "./together/world.ts"

const CALLS_PER_WORLD = 600

/** A sound run grows by up to 2 MB, however long it is. One that keeps each call of a balancer grows by tens. */
const MAX_GROWTH_BYTES = 4e6

const assertSound = ({ faults }: Findings) => ok(faults.size === 0, [...faults].join("\n"))

/** Runs the worlds of these seeds, up to the first with a fault. Returns how many calls ended in each way. */
export const stressTogether = async (seeds: Iterable<number>): Promise<Record<string, number>> => {
  const findings: Findings = { faults: new Set(), results: new Map() }
  for (const seed of seeds) {
    await runWorld(seed, CALLS_PER_WORLD, findings)
    assertSound(findings)
  }
  return Object.fromEntries(findings.results)
}

/** One long world, as a short one ends before its policies could pile anything up. Returns the growth in bytes. */
export const stressHeap = async (seed: number, calls: number): Promise<number> => {
  const findings: Findings = { faults: new Set(), results: new Map() }
  await runWorld(seed, calls, findings, true)
  assertSound(findings)
  const growth = findings.heapGrowth!
  ok(growth < MAX_GROWTH_BYTES, `Seed ${seed}: the heap grew by ${growth} bytes`)
  return growth
}
