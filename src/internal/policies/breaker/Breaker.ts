import type * as Clock from "effect/Clock"
import type * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Fiber from "effect/Fiber"
import { Broadcast } from "../../compartment/Broadcast.ts"
import type { Classifier } from "../../compartment/Classifier.ts"
import type { Reporter } from "../../compartment/Reporter.ts"
import type { Claim } from "../../kernel/Claim.ts"
import type { Frame } from "../../kernel/Frame.ts"
import type { Guarding } from "../../kernel/GuardRunner.ts"
import { errorOf } from "../../kernel/outcome.ts"
import { Refusals } from "../../kernel/Refusals.ts"
import { type Decision, type Refusal, refusal, type Ticket } from "../../kernel/Ticket.ts"
import { type AnyFiber, clockOf, nowOn } from "../../runtime/clock.ts"
import type { AnyExit } from "../../runtime/fibers.ts"
import { Branch, type Passage, type Tree } from "./Branch.ts"
import { Branches } from "./Branches.ts"
import { BreakerTicket, type Judge, type Report } from "./BreakerTicket.ts"
import { ChangeLog } from "./ChangeLog.ts"
import type { Pass, Rules, State } from "./Circuit.ts"
import { breakerRejection, type Reason } from "./CircuitBreakerError.ts"
import { OpenTimes } from "./OpenTimes.ts"
import { DEFAULTS, type Settings } from "./options.ts"

const rulesOf = (options: Settings, window: Rules["window"]): Rules => ({
  window,
  // A count window smaller than the minimum could never open the circuit.
  minimumCalls: Math.min(options.minimumCalls ?? DEFAULTS.minimumCalls, "calls" in window ? window.calls : Infinity),
  failureRate: options.failureRate ?? DEFAULTS.failureRate,
  slowCallRate: options.slowCall?.rate ?? Infinity,
  probes: options.probes ?? DEFAULTS.probes,
  openFor: typeof options.openFor === "number" ? options.openFor : DEFAULTS.openFor
})

const rootRules = (options: Settings): Rules => {
  const { calls = DEFAULTS.window.calls, duration } = options.window ?? {}
  return rulesOf(options, duration === undefined ? { calls } : { duration })
}

const branchRules = (options: Settings): Rules =>
  rulesOf(options, { calls: Math.min(options.window?.calls ?? Infinity, DEFAULTS.window.calls) })

const isOpen = ({ circuit }: Branch, now: number): boolean => {
  circuit.advance(now)
  return circuit.state === "Open" || circuit.state === "ForcedOpen"
}

/** The guard of a circuit breaker. A call has to pass the dependency's circuit, its partition's and its key's. */
export class Breaker implements Guarding<Reason>, Judge, Tree {
  readonly name: string
  readonly refusals: Refusals<Reason>
  readonly root: Branch
  readonly branches: Branches
  readonly changes: Broadcast<State> = new Broadcast()
  readonly classifier: Classifier
  readonly now = (): number => nowOn(this.clock)
  /** A dependency notes the errors that its callers see, so only a breaker that stands alone has this. */
  readonly ownReporter: Reporter | undefined
  private options: Settings
  private readonly log: ChangeLog
  private readonly context: Context.Context<never>
  private readonly openTimes = new WeakMap<Branch, OpenTimes>()
  /** The latest caller's clock, which is also the one to read the state by. */
  private clock: Clock.Clock
  private openings = 0
  private leftClosedAt = 0
  private isForcedByHand = false
  /** All the plain calls of a closed period have one pass, and so one ticket. */
  private plain: { readonly pass: Pass; readonly ticket: Ticket } | undefined = undefined

  constructor(options: Settings, reporter: Reporter, classifier: Classifier, maker: AnyFiber, isAlone: boolean) {
    this.name = reporter.name
    this.options = options
    this.ownReporter = isAlone ? reporter : undefined
    this.log = new ChangeLog(reporter)
    this.refusals = new Refusals(breakerRejection, reporter)
    this.classifier = classifier
    this.clock = clockOf(maker)
    this.context = maker.context
    this.root = new Branch(this, rootRules(options))
    this.branches = new Branches(branchRules(options), options.maxCircuits ?? DEFAULTS.maxCircuits)
    this.followForcing()
  }

  get countDeadline(): boolean {
    return this.options.countDeadline === true
  }

  get slowAfter(): number {
    return this.options.slowCall?.duration ?? Infinity
  }

  get perKey(): boolean {
    return this.options.per === "key"
  }

  /** Milliseconds since the dependency's circuit was last closed, unless it is now. */
  get degradedFor(): number | undefined {
    return this.root.circuit.state === "Closed" ? undefined : Math.max(0, this.now() - this.leftClosedAt)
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
    const path = this.hasParts(claim) ? this.branches.pathOf(this.root, claim, now) : [this.root]
    const [tip] = path
    const passages: Array<Passage> = []
    for (const branch of path) {
      const passage = branch.admit(tip, now)
      if (passage === undefined) {
        for (const given of passages) given.branch.giveBack(given, tip)
        return this.refuse(path.findLast((each) => isOpen(each, now)) ?? branch, now)
      }
      passages.push(passage)
    }
    const calls = path.map((branch) => branch.start())
    const report: Report = (failed, slow) =>
      path.forEach((branch, level) => {
        if (failed !== undefined) return branch.record(passages[level], tip, calls[level], failed, slow)
        branch.ignore(passages[level], tip)
        if (branch !== this.root && branch.isBlank) this.branches.remove(branch)
      })
    return new BreakerTicket(this, report, path.some(({ circuit }) => circuit.state !== "Closed"), now)
  }

  noteFailure(exit: AnyExit): void {
    const fiber = this.ownReporter && Fiber.getCurrent()
    if (fiber !== undefined && exit._tag === "Failure") this.ownReporter!.noteFailure(errorOf(exit.cause), fiber)
  }

  update(options: Settings): void {
    const now = this.now()
    this.options = options
    if (options.per === "dependency") this.branches.clear()
    this.root.circuit.update(rootRules(options), now)
    this.branches.update(branchRules(options), options.maxCircuits ?? DEFAULTS.maxCircuits, now)
    this.followForcing()
  }

  forceOpen(): void {
    this.isForcedByHand = true
    this.followForcing()
  }

  /** The next `update` goes by the option alone. */
  forgetForceOpen(): void {
    this.isForcedByHand = false
  }

  reset(): void {
    this.forgetForceOpen()
    this.branches.clear()
    if (this.options.forcedOpen !== true) this.root.circuit.moveTo("Closed", true)
  }

  changed(branch: Branch, from: State, to: State, manual: boolean): void {
    if (to === "Closed") this.openTimes.delete(branch)
    if (to === "Open") this.setOpenTime(branch)
    if (branch !== this.root) {
      this.branches.noteState(branch)
      return this.log.ofPart(branch, from, to, this.branches.troubled.size, this.now())
    }
    if (to === "Open") this.openings++
    const now = this.now()
    if (from === "Closed") this.leftClosedAt = now
    this.log.ofDependency(branch.circuit, { from, to, manual }, now - this.leftClosedAt, now)
    this.changes.publish(to)
  }

  /** Whether the call needs circuits below the dependency's. A plain one does while any key or partition has one. */
  private hasParts({ key, partition }: Claim): boolean {
    if (this.options.per !== undefined) return this.perKey
    return key !== undefined || partition !== undefined || this.branches.size > 0 || this.branches.troubled.size > 0
  }

  private followForcing(): void {
    const { circuit } = this.root
    const isForced = this.isForcedByHand || this.options.forcedOpen === true
    if (isForced !== (circuit.state === "ForcedOpen")) circuit.moveTo(isForced ? "ForcedOpen" : "Closed", true)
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
    if (circuit.state === "HalfOpen") {
      return refusal({ _tag: "HalfOpen", probes: this.options.probes ?? DEFAULTS.probes, ...label })
    }
    return refusal({ _tag: "Open", ...circuit.evidence, ...label }, Duration.millis(Math.ceil(circuit.probesAt - now)))
  }
}
