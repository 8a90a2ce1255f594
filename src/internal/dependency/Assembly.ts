import * as Effect from "effect/Effect"
import type { CallRules } from "../kernel/Claim.ts"
import { type Hooks, hooksOf, type Owner } from "../kernel/Definition.ts"
import type { Frame } from "../kernel/Frame.ts"
import { asPolicy, invalid, type Wrap, wrapWith } from "../kernel/policy.ts"
import { InSession } from "../kernel/sessions.ts"
import { enter, type Stage } from "../kernel/Step.ts"
import { overdue } from "../kernel/TimeLimit.ts"
import { valueAt } from "../options/merge.ts"
import type { AnyFiber } from "../runtime/clock.ts"
import type { AnyEffect } from "../runtime/fibers.ts"
import { CALL_FIELDS, type CallInput, checkCall, type CheckedCall } from "./callOptions.ts"
import { Calls } from "./Calls.ts"
import type { Checked } from "./definitions.ts"
import { Pipeline } from "./DependencyCall.ts"
import { Observer } from "./observe/Observer.ts"

interface Part {
  readonly key: string
  readonly policy: Wrap
  readonly hooks: Hooks
}

/** A shadow only replays the real work, so there is nothing to repeat. */
const ONCE = { retry: false, hedge: false, onLate: undefined }

/** Whether a call leaves all its `CallSettings` but `idempotent` to the dependency. */
const isUsual = ({ cost, deadline, hedge, retry, timeout }: CheckedCall): boolean =>
  cost === undefined && (timeout ?? deadline) === undefined && retry === undefined && hedge === undefined

/** A dependency's policies, joined into a pipeline for each choice of call options, under its present options. */
export class Assembly {
  readonly calls: Calls
  readonly observer: Observer
  /** Innermost first. */
  readonly parts: ReadonlyArray<Part>
  /** Each change makes a new object, which is how a pipeline knows that it is out of date. */
  options: Checked
  private readonly owner: Omit<Owner, "options">
  private readonly rules: CallRules
  private readonly hasPermits: boolean
  private readonly inEveryMode: ReadonlyArray<Wrap>
  private readonly shadowCalls: Calls
  /** The policies of usual calls: first those that are not idempotent, then those that are. */
  private usual: { readonly madeUnder: Checked; readonly policies: Array<ReadonlyArray<Wrap>> } | undefined = undefined

  /** The owner's policies are outermost first. */
  constructor(owner: Omit<Owner, "options">, options: Checked) {
    const { classifier, policies, reporter } = owner
    this.owner = owner
    this.options = options
    this.parts = Object.entries(policies as Record<string, Wrap>).toReversed()
      .map(([key, policy]) => ({ key, policy, hooks: hooksOf(policy) }))
    this.hasPermits = this.parts.some(({ hooks }) => hooks.hasPermits)
    this.calls = new Calls(reporter, classifier, this.hasPermits, () => this.stuckAfter)
    this.shadowCalls = new Calls(reporter, classifier, true, () => undefined)
    this.inEveryMode = this.parts.filter(({ hooks }) => hooks.inEveryMode).map(({ policy }) => policy)
    const observed = this.parts.filter(({ hooks, key }) => !(key in ONCE) && hooks.inEveryMode !== true)
    this.observer = new Observer(reporter, observed.map(({ key }) => key).toReversed())
    this.observer.setMode(options.mode ?? "enforce")
    this.rules = {
      subject: `dependency ${JSON.stringify(reporter.name)}`,
      fields: CALL_FIELDS,
      partitions: this.parts.find(({ hooks }) => hooks.partitions !== undefined)?.hooks.partitions
    }
    if (options.shed !== undefined) this.parts.forEach(({ hooks }) => hooks.shedBacklog?.())
  }

  private get stuckAfter(): number | undefined {
    const given = ["bulkhead", "fleet"].map((key) => valueAt(this.options, [key, "stuckAfter"]) as number | undefined)
    return this.options.stuckAfter ?? given[0] ?? given[1]
  }

  get drainMillis(): number | undefined {
    const times = this.parts.flatMap(({ hooks }) => hooks.drainMillis?.() ?? [])
    return this.options.drain ?? (times.length === 0 ? undefined : Math.max(...times))
  }

  /** A call that has started keeps the times and attempts that it started with. */
  reconfigure(options: Checked): void {
    this.options = { ...options }
    this.owner.classifier.update(options)
    this.observer.setMode(options.mode ?? "enforce")
    // The waiters that a policy wakes run at once, and must meet the new options. So the policies that have waiters,
    // which are those that drain, go last, and each after those inside it.
    const hasWaiters = ({ hooks }: Part): number => Number(hooks.drainable !== undefined)
    for (const { hooks, key } of this.parts.toSorted((a, b) => hasWaiters(a) - hasWaiters(b))) {
      hooks.update?.(options[key] as never, { ...this.owner, options })
    }
    // A pipeline that a woken caller made meanwhile may have asked a policy that was not yet up to date.
    this.options = options
  }

  policyFor(input: CallInput): Wrap {
    const call = checkCall(this.rules, input, this.options.idempotent === true)
    return asPolicy(call instanceof Error ? invalid(call) : wrapWith(new Choice(this, call, input.idempotent)))
  }

  pipelineFor(call: CheckedCall): Pipeline {
    const { calls, observer } = this
    switch (calls.reporter.mode) {
      case "enforce":
        return this.enforcing(calls, call)
      case "off":
        return new Pipeline(calls, call, this.inEveryMode)
      case "observe": {
        const shadow = this.enforcing(this.shadowCalls, { ...call, ...ONCE }, observer)
        return new Pipeline(calls, call, [observer.shadowedBy(wrapWith(shadow)), ...this.inEveryMode])
      }
    }
  }

  /** The session has the permit and is what gets repeated, so only the call's own time limits are left to apply. */
  inSession(call: CheckedCall, work: AnyEffect): AnyEffect {
    if (this.calls.reporter.mode !== "enforce") return work
    for (const { hooks, key } of this.parts) {
      if ((key === "timeout" || key === "deadline") && call[key] !== undefined) work = hooks.forCall!(call)!(work)
    }
    return work
  }

  private enforcing(calls: Calls, call: CheckedCall, observer?: Observer): Pipeline {
    const policies = observer === undefined && isUsual(call)
      ? this.usualPolicies(call)
      : this.policiesFor(call, observer)
    const canTimeOut = (this.options.timeout ?? this.options.deadline ?? call.timeout ?? call.deadline) !== undefined
    const ifOverdue = this.hasPermits ? undefined : canTimeOut ? this.timeOut : interrupt
    return new Pipeline(calls, call, policies, this.refuseAsClosed, ifOverdue)
  }

  /** A call with a key of its own makes a pipeline of its own, which would cost as much again as running it. */
  private usualPolicies(call: CheckedCall): ReadonlyArray<Wrap> {
    if (this.usual?.madeUnder !== this.options) this.usual = { madeUnder: this.options, policies: [] }
    return this.usual.policies[Number(call.idempotent)] ??= this.policiesFor(call)
  }

  private policiesFor(call: CheckedCall, observer?: Observer): ReadonlyArray<Wrap> {
    const applied: Array<Wrap> = []
    for (const { hooks, key, policy } of this.parts) {
      if (observer !== undefined && hooks.inEveryMode === true) continue
      const own = hooks.forCall === undefined ? policy : hooks.forCall(call)
      if (own !== undefined) applied.push(observer === undefined ? own : observer.counted(key, own))
    }
    for (const { hooks, key } of this.parts) {
      const check = hooks.beforeCall?.(call)
      if (check !== undefined) applied.push(observer === undefined ? check : observer.counted(key, check))
    }
    return applied
  }

  private readonly timeOut = (enclosing: Frame | undefined): AnyEffect => overdue(this.owner.reporter, enclosing)

  /** The error of a policy that can refuse, which is in the dependency's type. With no such policy it has to be a defect. */
  private readonly refuseAsClosed = (caller: AnyFiber): AnyEffect => {
    const part = this.parts.findLast(({ hooks }) => hooks.hasPermits) ??
      this.parts.find(({ hooks }) => hooks.refuseAsClosed !== undefined)
    if (part !== undefined) return Effect.fail(part.hooks.refuseAsClosed!(caller))
    const name = JSON.stringify(this.owner.reporter.name)
    return Effect.die(new Error(`Dependency ${name} is closed: it was drained, or the scope of its layer has ended`))
  }
}

const interrupt = (): AnyEffect => Effect.interrupt

/** One choice of call options. Users keep the policy that `with` returns, so it follows later changes. */
class Choice implements Stage {
  private readonly assembly: Assembly
  private readonly call: CheckedCall
  private readonly idempotent: boolean | undefined
  private madeUnder: Checked
  private pipeline: Pipeline

  constructor(assembly: Assembly, call: CheckedCall, idempotent: boolean | undefined) {
    this.assembly = assembly
    this.call = call
    this.idempotent = idempotent
    this.madeUnder = assembly.options
    this.pipeline = assembly.pipelineFor(call)
  }

  enter(work: AnyEffect, fiber: AnyFiber, enclosing: Frame | undefined): AnyEffect {
    const { calls, options } = this.assembly
    if (enclosing !== undefined && fiber.getRef(InSession)?.(calls.reporter.name, fiber) === true) {
      return enter(this.assembly.inSession(this.call, work), fiber, enclosing)
    }
    if (options !== this.madeUnder) {
      this.madeUnder = options
      this.pipeline = this.assembly.pipelineFor({
        ...this.call,
        idempotent: this.idempotent ?? options.idempotent === true
      })
    }
    return this.pipeline.enter(work, fiber, enclosing)
  }
}
