import type { Status } from "../../Status.ts"
import { Counts } from "./record/Counts.ts"
import type { Run } from "./Run.ts"
import type { Traffic } from "./Traffic.ts"

/** What has not ended, in words. */
export const leaksOf = (run: Run, traffic: Traffic, statuses: ReadonlyArray<Status>): Array<string> => {
  const counts = new Counts()
  const quote = JSON.stringify
  for (const { name } of traffic.inFlight.values()) counts.count(`unfinished requests of ${quote(name)}`)
  for (const { name, running } of run.providers.values()) counts.count(`calls running in ${quote(name)}`, running)
  for (const { bulkhead, name, rateLimit } of statuses.flatMap(({ compartments }) => compartments)) {
    counts.count(`permits held in ${quote(name)}`, bulkhead?.active ?? 0)
    counts.count(`callers queued in ${quote(name)}`, (bulkhead?.queued ?? 0) + (rateLimit?.queued ?? 0))
  }
  return Object.entries(counts.toRecord()).map(([what, count]) => `${what}: ${count}`)
}
