import * as Effect from "effect/Effect"
import type { Lender } from "../../admission/Gate.ts"
import type { Permit } from "../../admission/Permit.ts"
import type { Classifier } from "../../compartment/Classifier.ts"
import type { Reporter } from "../../compartment/Reporter.ts"
import { failureOf, type Outcome } from "../../kernel/outcome.ts"
import type { AnyExit } from "../../runtime/fibers.ts"
import { adaptive } from "./adaptive/Controller.ts"
import type { Algorithm, Bounds, Limit, Sample } from "./algorithm.ts"
import { Loans } from "./Loans.ts"
import type { LimitSetting } from "./options.ts"

const DEFAULT_INITIAL = 20

/** A `Limit` whose algorithm has been started. */
interface Running {
  readonly algorithm: Limit["algorithm"]
  readonly bounds: { -readonly [Name in keyof Bounds]: number }
  readonly next: Algorithm
  warned: boolean
}

const clamp = (value: number, { max, min }: Pick<Bounds, "min" | "max">): number =>
  Math.min(max, Math.max(min, Math.round(value)))

/** With every permit reserved for idle partitions no call would run, and no sample would raise the limit again. */
const rangeOf = ({ max, min }: Pick<Bounds, "min" | "max">, reserved: number) => ({
  min: Math.max(min, Math.min(max, reserved + 1)),
  max
})

/** Says what a bulkhead's limit is: a fixed number, or an algorithm's answer plus what heavy calls have borrowed. */
export class Limiter implements Lender {
  private readonly reporter: Reporter
  private readonly loans = new Loans()
  private running: Running | undefined = undefined
  private chosen = 0

  constructor(reporter: Reporter) {
    this.reporter = reporter
  }

  get limit(): number {
    const { chosen, running } = this
    return running === undefined ? chosen : Math.min(running.bounds.max, chosen + this.loans.permits)
  }

  /** Starts afresh. */
  start(setting: LimitSetting, reserved: number, defaultInitial = DEFAULT_INITIAL): void {
    if (typeof setting === "number") {
      this.running = undefined
      this.chosen = setting
      return
    }
    const { algorithm = adaptive } = setting
    const range = rangeOf(setting, reserved)
    const bounds = { ...range, initial: clamp(setting.initial ?? defaultInitial, range) }
    this.running = { algorithm, bounds, next: algorithm(bounds), warned: false }
    this.chosen = bounds.initial
  }

  /** Goes on from the present limit, with what the algorithm has learnt if that can be kept. */
  change(setting: LimitSetting, reserved: number): void {
    const { running } = this
    if (typeof setting === "number" || running?.algorithm !== (setting.algorithm ?? adaptive)) {
      return this.restart(setting, reserved)
    }
    const range = rangeOf(setting, reserved)
    if (range.min === running.bounds.min && range.max === running.bounds.max) return
    // A user's algorithm may have copied its bounds. The built-in one reads them anew at each step.
    if (running.algorithm !== adaptive) return this.restart({ ...setting, initial: undefined }, reserved)
    Object.assign(running.bounds, range)
    this.chosen = clamp(this.chosen, range)
  }

  /** Takes a call that has its outcome. This runs while a permit changes hands, so it must not throw. */
  observe(permit: Permit, outcome: Outcome, exit: AnyExit | undefined, now: number, classifier: Classifier): void {
    const { running } = this
    if (running === undefined || outcome === "interrupted" || outcome === "refusedInside") return
    try {
      const failure = outcome === "failed" && exit?._tag === "Failure" ? failureOf(exit.cause) : undefined
      const isAnswer = failure !== undefined &&
        (permit.frame?.attempt?.isExcused(failure.error) === true || classifier.verdictOn(failure.error) === "answer")
      const answer = clamp(running.next(this.sampleOf(permit, isAnswer ? "succeeded" : outcome, now)), running.bounds)
      if (!Number.isNaN(answer)) this.chosen = answer
    } catch (defect) {
      if (!running.warned) this.logThrow(defect)
      running.warned = true
    }
  }

  lend(permit: Permit): number {
    this.loans.add(permit)
    return this.limit
  }

  repay(permit: Permit): number {
    this.loans.remove(permit)
    return this.limit
  }

  /** A change of options cannot fail, so an algorithm that throws as it starts leaves the old limit in place. */
  restart(setting: LimitSetting, reserved: number): void {
    try {
      this.start(setting, reserved, this.chosen || DEFAULT_INITIAL)
    } catch (defect) {
      this.logThrow(defect)
    }
  }

  private logThrow(defect: unknown): void {
    this.reporter.log(Effect.logError(`The Limit of bulkhead ${JSON.stringify(this.reporter.name)} threw`, defect))
  }

  private sampleOf(permit: Permit, outcome: Sample["outcome"], now: number): Sample {
    const { admittedAt, claim, gate } = permit
    const latency = permit.frame!.workTime(admittedAt, now)
    return {
      now,
      wallClock: permit.clock.currentTimeMillisUnsafe(),
      latency,
      waited: now - admittedAt - latency,
      outcome,
      weight: claim.weight,
      limit: this.chosen,
      inFlight: permit.load,
      idleReserved: gate.admission.idleReserved ?? 0
    }
  }
}
