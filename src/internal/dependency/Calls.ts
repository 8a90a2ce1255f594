import * as Latch from "effect/Latch"
import * as Schema from "effect/Schema"
import type { Classifier } from "../compartment/Classifier.ts"
import type { Kind } from "../compartment/Registry.ts"
import type { Reporter } from "../compartment/Reporter.ts"
import { gauge } from "../compartment/series.ts"
import type { Drainable } from "../kernel/drain.ts"
import { firstLive, type Frame, type Resource } from "../kernel/Frame.ts"
import type { Leftovers } from "../kernel/Leftovers.ts"

/**
 * The calls that one dependency has accepted and that have not ended, in whatever stage they are: queued, running,
 * between attempts or abandoned.
 *
 *     open ── close() ──▶ draining: accepted calls go on ── halt() ──▶ halted: nothing starts
 */
export class Calls implements Drainable, Resource {
  readonly reporter: Reporter
  readonly classifier: Classifier
  /** Undefined where a bulkhead counts abandoned work. */
  readonly leftovers: Leftovers | undefined
  readonly drained: Latch.Latch = Latch.makeUnsafe()
  private state: "open" | "draining" | "halted" = "open"
  private count = 0

  constructor(reporter: Reporter, classifier: Classifier, leftovers: Leftovers | undefined) {
    this.reporter = reporter
    this.classifier = classifier
    this.leftovers = leftovers
  }

  get active(): number {
    return this.count
  }

  get isHalted(): boolean {
    return this.state === "halted"
  }

  get isDraining(): boolean {
    return this.state === "draining"
  }

  /** While it drains, a call from inside an accepted one, or from its `onLate`, is part of that one. */
  accepts(enclosing: Frame | undefined): boolean {
    if (this.state !== "draining") return this.state === "open"
    let frame = firstLive(enclosing)
    while (frame !== undefined && frame.resource?.reporter !== this.reporter) frame = frame.parent
    return frame !== undefined
  }

  add(): void {
    this.count++
  }

  release(): void {
    if (--this.count === 0 && this.state !== "open") this.drained.openUnsafe()
  }

  close(): boolean {
    if (this.state === "open") this.state = "draining"
    return this.state === "draining" && this.count > 0
  }

  halt(): void {
    this.state = "halted"
    this.leftovers?.stop()
  }
}

export const CallStats = Schema.Struct({
  /** Accepted and not ended, abandoned work included. */
  active: Schema.Int,
  abandoned: Schema.Int,
  stuck: Schema.Int
})

export const callsKind: Kind<Calls> = {
  id: "dependency",
  series: ({ leftovers }) =>
    leftovers === undefined ? [] : [
      gauge("dependency.active", "Calls that have not ended, abandoned work included", (calls) => calls.active),
      gauge("dependency.abandoned", "Calls whose interrupted work has not ended", () => leftovers.abandoned),
      gauge("dependency.stuck", "Calls abandoned for longer than stuckAfter", () => leftovers.stuck)
    ],
  status: ({ active, isDraining, isHalted, leftovers }) => {
    const problems = isDraining ? ["the dependency is draining"] : []
    if (leftovers === undefined) return { problems }
    const { abandoned, stuck } = leftovers
    if (isHalted) problems.push("the dependency is closed")
    if (stuck > 0) problems.push(`calls whose work is stuck: ${stuck}`)
    return { calls: { active, abandoned, stuck }, problems }
  }
}
