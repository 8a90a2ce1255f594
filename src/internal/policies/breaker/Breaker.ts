import type * as Clock from "effect/Clock"
import type * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { Broadcast } from "../../compartment/Broadcast.ts"
import type { Classifier } from "../../compartment/Classifier.ts"
import type { Reporter } from "../../compartment/Reporter.ts"
import type { Claim } from "../../kernel/Claim.ts"
import type { Frame } from "../../kernel/Frame.ts"
import type { Guarding } from "../../kernel/GuardRunner.ts"
import { Refusals } from "../../kernel/Refusals.ts"
import { type Decision, type Refusal, refusal, type Ticket } from "../../kernel/Ticket.ts"
import { type AnyFiber, clockOf, formatMillis, nowOn } from "../../runtime/clock.ts"
import { Branch, type Tree } from "./Branch.ts"
import { Branches } from "./Branches.ts"
import { BreakerTicket, type Judge, type Report } from "./BreakerTicket.ts"
import type { Pass, Rules, State } from "./Circuit.ts"
import { breakerRejection, describePart, type Reason } from "./CircuitBreakerError.ts"
import { OpenTimes } from "./OpenTimes.ts"
import type { Settings } from "./options.ts"

/** The default window, and the largest that a key or partition gets, as there can be thousands of them. */
const WINDOW_CALLS = 100

const rulesOf = (options: Settings, window: Rules["window"]): Rules => ({
  window,
  // A count window smaller than the minimum could never open the circuit.
  minimumCalls: Math.min(options.minimumCalls ?? 20, "calls" in window ? window.calls : Infinity),
  failureRate: options.failureRate ?? 0.5,
  slowCallRate: options.slowCall?.rate ?? Infinity,
  probes: options.probes ?? 3,
  openFor: typeof options.openFor === "number" ? options.openFor : 30_000
})

/** The guard of a circuit breaker. A call has to pass the dependency's circuit, its partition's and its key's. */
export class Breaker implements Guarding<Reason>, Judge, Tree {
  readonly name: string
  readonly refusals: Refusals<Reason>
  readonly root: Branch
  readonly branches: Branches
  readonly changes: Broadcast<State> = new Broadcast()
  readonly classifier: Classifier
  readonly countDeadline: boolean
  readonly slowAfter: number
  readonly perKey: boolean
  readonly now = (): number => nowOn(this.clock)
  private readonly options: Settings
  private readonly reporter: Reporter
  private readonly context: Context.Context<never>
  private readonly openTimes = new WeakMap<Branch, OpenTimes>()
  /** The latest caller's clock, which is also the one to read the state by. */
  private clock: Clock.Clock
  private openings = 0
  /** All the plain calls of a closed period have one pass, and so one ticket. */
  private plain: { readonly pass: Pass; readonly ticket: Ticket } | undefined = undefined

  constructor(options: Settings, reporter: Reporter, classifier: Classifier, maker: AnyFiber) {
    const { calls = WINDOW_CALLS, duration } = options.window ?? {}
    this.name = reporter.name
    this.options = options
    this.reporter = reporter
    this.refusals = new Refusals(breakerRejection, reporter)
    this.classifier = classifier
    this.countDeadline = options.countDeadline === true
    this.slowAfter = options.slowCall?.duration ?? Infinity
    this.perKey = options.per === "key"
    this.clock = clockOf(maker)
    this.context = maker.context
    this.root = new Branch(this, rulesOf(options, duration === undefined ? { calls } : { duration }))
    this.branches = new Branches(
      rulesOf(options, { calls: Math.min(calls, WINDOW_CALLS) }),
      options.maxCircuits ?? 20_000
    )
  }

  /** Times that the dependency's circuit has opened by itself. */
  get opened(): number {
    return this.openings
  }

  pass(caller: AnyFiber, claim: Claim): Ticket | undefined {
    const { circuit } = this.root
    if (circuit.state !== "Closed" || this.slowAfter !== Infinity || this.hasParts(claim)) return undefined
    this.clock = clockOf(caller)
    const pass = circuit.admit(0)!
    if (this.plain?.pass !== pass) {
      const report: Report = (failed, slow) => failed === undefined || circuit.record(pass, failed, slow, this.now)
      this.plain = { pass, ticket: new BreakerTicket(this, report, false, 0) }
    }
    return this.plain.ticket
  }

  decide(caller: AnyFiber, _enclosing: Frame | undefined, claim: Claim): Decision<Reason> {
    this.clock = clockOf(caller)
    const now = this.now()
    this.branches.evict(now)
    const names = this.hasParts(claim) ? [claim.partition, claim.key] : []
    const path = [this.root]
    const passes: Array<Pass> = []
    for (let branch = this.root;; path.push(branch = this.branches.use(branch, names[passes.length - 1], now))) {
      const pass = branch.circuit.admit(now)
      if (pass === undefined) {
        passes.forEach((given, level) => path[level].circuit.ignore(given))
        return this.refuse(branch, now)
      }
      if (passes.push(pass) > names.length) break
    }
    const calls = path.map((branch) => branch.start())
    const report: Report = (failed, slow) => {
      for (let level = path.length - 1; level >= 0; level--) {
        if (failed !== undefined) path[level].record(passes[level], calls[level], failed, slow, this.now)
        else path[level].ignore(passes[level])
        if (failed === undefined && level > 0 && path[level].isBlank) this.branches.remove(path[level])
      }
    }
    return new BreakerTicket(this, report, path.some(({ circuit }) => circuit.state === "HalfOpen"), now)
  }

  reset(): void {
    this.branches.clear()
    this.root.circuit.moveTo("Closed", true)
  }

  changed(branch: Branch, from: State, to: State, manual: boolean): void {
    const { circuit, label } = branch
    const { name, reporter } = this
    let why = manual ? " by hand" : ""
    if (to === "Closed") this.openTimes.delete(branch)
    if (to === "Open") {
      this.setOpenTime(branch)
      const { calls, failures, slowCalls } = circuit.evidence
      why = ` for ${formatMillis(circuit.openFor)}: of ${calls} calls, ${failures} failed and ${slowCalls} were slow`
    }
    // There can be thousands of keys, so theirs show only in events, metrics and the status.
    if (label.key === undefined) {
      const log = to === "Open" || to === "ForcedOpen" ? Effect.logWarning : Effect.logInfo
      const part = describePart(label) || (branch === this.root ? "" : " for calls with no key or partition")
      reporter.log(log(`Circuit breaker ${JSON.stringify(name)}${part} went from ${from} to ${to}${why}`))
    }
    if (branch !== this.root) {
      this.branches.noteState(branch)
      return reporter.emit({ _tag: "CircuitChanged", compartment: name, ...label, from, to })
    }
    if (to === "Open") this.openings++
    reporter.emit({ _tag: "BreakerChanged", compartment: name, from, to })
    this.changes.publish(to)
  }

  /** Whether the call needs circuits below the dependency's. A plain one does while any key or partition has one. */
  private hasParts({ key, partition }: Claim): boolean {
    if (this.options.per !== undefined) return this.perKey
    return key !== undefined || partition !== undefined || this.branches.size > 0
  }

  private setOpenTime(branch: Branch): void {
    const { openFor } = this.options
    if (openFor === undefined || typeof openFor === "number") return
    const times = this.openTimes.get(branch) ?? new OpenTimes(openFor, this.context)
    this.openTimes.set(branch, times)
    times.next(this.clock, (millis) => branch.circuit.openFor = millis)
  }

  private refuse(branch: Branch, now: number): Refusal<Reason> {
    const { circuit, label } = branch
    branch.countRefusal()
    if (circuit.state === "ForcedOpen") return refusal({ _tag: "ForcedOpen" })
    if (circuit.state === "HalfOpen") return refusal({ _tag: "HalfOpen", probes: this.options.probes ?? 3, ...label })
    return refusal({ _tag: "Open", ...circuit.evidence, ...label }, Duration.millis(Math.ceil(circuit.probesAt - now)))
  }
}
