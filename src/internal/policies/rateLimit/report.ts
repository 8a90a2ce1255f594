import * as Effect from "effect/Effect"
import type { CallRules } from "../../kernel/Claim.ts"
import { type Frame, frameOf } from "../../kernel/Frame.ts"
import { checkAmounts } from "./cost.ts"
import { Turn } from "./Turn.ts"

const RULES: CallRules = { subject: "RateLimit.report", fields: [], partitions: undefined }

/**
 * The innermost turn with the quota takes `usage` as its total. Those around it, up to the nearest dependency, may hold
 * several such turns, and so add them up.
 */
const reportOne = (innermost: Frame | undefined, name: string, usage: number): void => {
  let first: Frame | undefined
  let added = 0
  let stranger: Turn | undefined
  for (let frame = innermost; frame !== undefined; frame = frame.outer) {
    if (first !== undefined && frame.call !== first.call) break
    frame.mirror(name, (standIn) => reportOne(standIn, name, usage))
    const turn = frame.resource
    if (!(turn instanceof Turn)) continue
    const quota = turn.supply.rules.quotas.find((quota) => quota.name === name)
    stranger ??= turn
    if (quota === undefined) continue
    const before = turn.usageOf(quota) ?? 0
    if (first === undefined) [first, added] = [frame, usage - before]
    turn.report(quota, Math.max(0, before + added))
  }
  if (first !== undefined || stranger === undefined) return
  const [quota, limit] = [JSON.stringify(name), JSON.stringify(stranger.supply.name)]
  stranger.supply.warnOfReport(`RateLimit.report named ${quota}, which is no quota of rate limit ${limit}`)
}

const warnNearest = (frame: Frame | undefined, problem: string): void => {
  while (frame !== undefined && !(frame.resource instanceof Turn)) frame = frame.outer
  if (frame?.resource instanceof Turn) frame.resource.supply.warnOfReport(problem)
}

export const report = (usage: unknown): Effect.Effect<void> =>
  Effect.withFiber((fiber) => {
    const amounts = checkAmounts(RULES, "usage", usage)
    const frame = frameOf(fiber)
    if (amounts instanceof Error) warnNearest(frame, `${amounts.message}. The report was ignored`)
    else for (const [name, amount] of amounts) reportOne(frame, name, amount)
    return Effect.void
  })
