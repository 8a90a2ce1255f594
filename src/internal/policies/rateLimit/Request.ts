import type * as Clock from "effect/Clock"
import type { Claim } from "../../kernel/Claim.ts"
import type { Answer } from "./Account.ts"
import type { Cost } from "./cost.ts"

/** A waiter's claim on a turn. Weights and partitions are the bulkhead's, so it keeps only the key and the priority. */
export class Request implements Claim {
  readonly partition = undefined
  readonly weight = 1
  readonly key: string | undefined
  readonly rank: number
  readonly cost: Cost
  readonly clock: Clock.Clock
  readonly since: number
  /** The end of its `maxWait`, or its deadline. */
  readonly until: number
  /** The queue's decision. Undefined for a waiter that ran out of time or lost its place. */
  answer: Answer = undefined

  constructor({ key, rank }: Claim, cost: Cost, clock: Clock.Clock, since: number, until: number) {
    this.key = key
    this.rank = rank
    this.cost = cost
    this.clock = clock
    this.since = since
    this.until = until
  }
}
