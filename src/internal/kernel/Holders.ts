import * as Context from "effect/Context"
import * as Schema from "effect/Schema"
import type { Histogram } from "../compartment/Histogram.ts"
import { InShadow } from "../compartment/Reporter.ts"
import { formatMillis, nowOn } from "../runtime/clock.ts"
import type { Claim } from "./Claim.ts"
import type { Frame } from "./Frame.ts"
import type { Leftovers } from "./Leftovers.ts"
import { contextOf, spanNameIn } from "./origin.ts"

/** A call that has a permit or, in a dependency that has none, has not ended. */
export interface Holder {
  readonly admittedAt: number
  readonly claim: Claim
  /** Undefined until its work has started. */
  readonly frame: Frame | undefined
  readonly next: Holder | undefined
}

export const HolderStats = Schema.Struct({
  ageMillis: Schema.Finite,
  /**
   * `"waiting"` is queued at a policy further in, `"streaming"` has begun to give its answer, and `"background"` has a
   * `Work.hold`.
   */
  state: Schema.Literals(["running", "waiting", "streaming", "background", "abandoned", "stuck"]),
  span: Schema.optionalKey(Schema.String),
  key: Schema.optionalKey(Schema.String),
  partition: Schema.optionalKey(Schema.String)
})

type State = typeof HolderStats.Type["state"]

const SHOWN = 5

export const oldestOf = (holders: ReadonlyArray<typeof HolderStats.Type>): Array<typeof HolderStats.Type> =>
  holders.toSorted((a, b) => b.ageMillis - a.ageMillis).slice(0, SHOWN)

/** A call is overdue after this many times the duration that 99% of calls stay within. */
const TIMES_USUAL = 10

/** Until this many calls have ended, nothing is usual, and it takes this many times `stuckAfter`. */
const MIN_CALLS = 20
const TIMES_STUCK_AFTER = 5

const isEnforced = (frame: Frame): boolean => frame.resource?.reporter?.mode === "enforce"

/** Reads who holds a compartment's permits, and which of them have done so for far longer than usual. */
export class Holders {
  private readonly oldest: Holder | undefined
  private readonly leftovers: Leftovers
  private readonly overdueAfter: number

  /** `oldest` leads a list in order of admission, and `durations` has the calls that have ended. */
  constructor(oldest: Holder | undefined, durations: Histogram, leftovers: Leftovers) {
    const { stuckAfter } = leftovers
    this.oldest = oldest
    this.leftovers = leftovers
    this.overdueAfter = Math.max(
      stuckAfter * (durations.count < MIN_CALLS ? TIMES_STUCK_AFTER : 1),
      TIMES_USUAL * durations.upperBound(0.99)
    )
  }

  /** A long download or event stream is at work, and work that its caller has left is counted as stuck. */
  get overdue(): Array<typeof HolderStats.Type> {
    const overdue: Array<typeof HolderStats.Type> = []
    for (const holder of this.list(isEnforced)) {
      if (holder.ageMillis < this.overdueAfter) break
      if (holder.state === "running" || holder.state === "waiting") overdue.push(holder)
    }
    return overdue
  }

  /** Its part of the compartment's status. */
  get status(): { holders: Array<typeof HolderStats.Type>; problems: Array<string>; degradedFor: number } {
    const holders: Array<typeof HolderStats.Type> = []
    for (const holder of this.list(() => false)) if (holders.push(holder) === SHOWN) break
    const { overdue } = this
    const degradedFor = Math.max(this.leftovers.stuckFor, (overdue[0]?.ageMillis ?? 0) - this.overdueAfter)
    if (overdue.length === 0) return { holders, problems: [], degradedFor }
    const spans = [...new Set(overdue.flatMap(({ span }) => span === undefined ? [] : JSON.stringify(span)))]
    const problem = `calls that have run for far longer than usual: ${overdue.length}, the oldest for ${
      formatMillis(overdue[0].ageMillis)
    }${spans.length === 0 ? "" : `, in ${spans.slice(0, SHOWN).join(", ")}`}`
    return { holders, problems: [problem], degradedFor }
  }

  private *list(withStandIns: (frame: Frame) => boolean): Iterable<typeof HolderStats.Type> {
    for (let holder = this.oldest; holder !== undefined; holder = holder.next) {
      const { admittedAt, claim: { key, partition }, frame } = holder
      if (frame === undefined) continue
      const context = contextOf(frame)
      // The dependency lists the real call. Once it enforces, a stand-in's permit is one that others lack.
      if (Context.get(context, InShadow) && !withStandIns(frame)) continue
      const span = spanNameIn(context)
      yield {
        ageMillis: Math.round(nowOn(frame.clock) - admittedAt),
        state: this.stateOf(frame),
        ...span !== undefined && { span },
        ...key !== undefined && { key },
        ...partition !== undefined && { partition }
      }
    }
  }

  private stateOf(frame: Frame): State {
    return this.leftovers.stateOf(frame) ??
      (frame.hasEmitted || !frame.isRunning ? "streaming" : frame.isWaiting ? "waiting" : "running")
  }
}
