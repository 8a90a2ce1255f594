import type * as Clock from "effect/Clock"
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { Kind, Part } from "../../compartment/Registry.ts"
import { Reporter } from "../../compartment/Reporter.ts"
import { oneLine, type Problem } from "../../options/check.ts"
import { valueAt } from "../../options/merge.ts"
import { sleepInBackground } from "../../runtime/background.ts"
import { type AnyFiber, clockOf, EPSILON, nowOn } from "../../runtime/clock.ts"
import { startFiber } from "../../runtime/fibers.ts"
import { assignmentsOf, type Change, withChange } from "./Change.ts"
import { differences, type Effective, overridden } from "./effective.ts"
import { type Layers, type Resolved, Stack, type Subject } from "./Stack.ts"

/** The options of one running dependency or policy. Every change passes through here in one synchronous step. */
export class LiveOptions<A = unknown> {
  /** Told after each change, which may have made room for a file that was refused. */
  onChange: (() => void) | undefined = undefined
  /** The options that a `resize` has replaced. */
  resized: (() => object) | undefined = undefined
  private readonly subject: Subject<A>
  private readonly stack: Stack<A>
  private readonly reporter: Reporter
  private readonly context: Context.Context<never>
  private readonly clock: Clock.Clock
  private readonly troubles = new Map<object, string>()
  private layers: Layers
  private resolved: Resolved<A>
  private described: ReadonlyArray<Effective> | undefined = undefined
  private apply: ((options: A, given: ReadonlyArray<string>) => void) | undefined = undefined
  /** The paths of the options that have been given since the policies last heard. */
  private readonly given = new Set<string>()
  private isApplying = false
  private isClosed = false
  private expiry: AnyFiber | undefined = undefined

  /** It keeps the clock and the loggers of `owner`. */
  constructor(subject: Subject<A>, configured: ReadonlyArray<Change>, owner: AnyFiber) {
    this.subject = subject
    this.stack = new Stack(subject)
    this.context = owner.context
    this.reporter = new Reporter(subject.name, owner.context)
    this.clock = clockOf(owner)
    this.layers = { configured, updates: [], controls: [] }
    this.resolved = this.stack.resolve(this.layers)
  }

  get current(): A {
    return this.resolved.options
  }

  get controls(): ReadonlyArray<Change> {
    return this.layers.controls
  }

  /** The time that its controls expire by. */
  get now(): number {
    return nowOn(this.clock)
  }

  get effective(): ReadonlyArray<Effective> {
    return this.described ??= this.stack.describe(this.resolved)
  }

  get beneathControls(): ReadonlyArray<Effective> {
    return this.stack.describe(this.stack.resolve({ ...this.layers, controls: [] }))
  }

  get status(): Part {
    const { now } = this
    const values = assignmentsOf(this.resized?.() ?? {})
    const effective = values.length === 0
      ? this.effective
      : this.stack.describe(this.resolved, [{ source: "resize", values }])
    return {
      scope: this.subject.scope ?? "process",
      options: effective.map(({ expiresAt, ...option }) =>
        expiresAt === undefined ? option : { ...option, expiresInMillis: Math.max(0, Math.round(expiresAt - now)) }
      ),
      problems: [...this.troubles.values()]
    }
  }

  hasPolicy(key: string): boolean {
    return valueAt(this.subject.base, [key]) !== undefined
  }

  /** Hands every change to `apply`, beginning with any that came while the policies were being made. */
  connect(apply: (options: A, given: ReadonlyArray<string>) => void): void {
    this.apply = apply
    this.deliver()
  }

  close(): void {
    this.isClosed = true
    this.apply = undefined
    this.expiry?.interruptUnsafe()
  }

  /** Makes the change, or returns what is wrong with it. */
  update(patch: unknown): Array<Problem> {
    const change: Change = { source: "update", values: assignmentsOf(patch) }
    const updates = withChange(this.layers.updates, change)
    const problems = this.problemsOf(change, { updates })
    if (problems.length === 0) this.set({ updates }, change)
    return problems
  }

  checkControl(control: Change): Array<Problem> {
    return this.problemsOf(control, { controls: withChange(this.resolved.layers.controls, control) })
  }

  checkConfigured(configured: ReadonlyArray<Change>): Array<Problem> {
    return this.stack.check({ ...this.resolved.layers, configured })
  }

  /** Replaces some layers. Those beneath the controls must have been checked. `cause` may repeat a value that is in force. */
  set(layers: Partial<Layers>, cause?: Change): void {
    const { now } = this
    const before = this.effective
    const { configured, updates } = this.layers
    const next = { ...this.layers, ...layers }
    this.layers = { ...next, controls: next.controls.filter(({ expiresAt = Infinity }) => expiresAt > now + EPSILON) }
    this.resolved = this.stack.resolve(this.layers)
    this.described = undefined
    const changes = differences(before, this.effective, now)
    for (const { path, sentence } of changes) {
      this.given.add(path)
      this.reporter.log(Effect.logInfo(`${this.label}: ${sentence}`))
    }
    const beneath = [...next.configured, ...next.updates]
    for (const sentence of overridden([...configured, ...updates], beneath, this.effective, now)) {
      this.reporter.log(Effect.logWarning(`${this.label}: ${sentence}`))
    }
    for (const { path } of cause?.values ?? []) this.given.add(path.join("."))
    const { problems } = this.resolved
    const trouble = problems.length === 0 ? undefined : `a value of Control's is not in force: ${oneLine(problems)}`
    if (trouble !== undefined && trouble !== this.troubles.get(this)) {
      this.reporter.log(Effect.logWarning(`${this.label}: ${trouble}`))
    }
    this.noteTrouble(this, trouble)
    this.awaitExpiry(now)
    this.deliver()
    if (changes.length > 0) this.onChange?.()
  }

  /** Shows a problem in the status, until `from` takes it back. */
  noteTrouble(from: object, trouble: string | undefined): void {
    if (trouble === undefined) this.troubles.delete(from)
    else this.troubles.set(from, trouble)
  }

  private get label(): string {
    return `Options of ${JSON.stringify(this.subject.name)}`
  }

  private problemsOf(change: Change, layers: Partial<Layers>): Array<Problem> {
    const problems = this.stack.vet(change)
    return problems.length > 0 ? problems : this.stack.check({ ...this.resolved.layers, ...layers })
  }

  /** A waiter that a change admits runs at once, and may make the next. That one waits until this one is whole. */
  private deliver(): void {
    if (this.isApplying || this.apply === undefined) return
    this.isApplying = true
    try {
      while (this.given.size > 0) {
        const given = [...this.given]
        this.given.clear()
        this.apply?.(this.current, given)
      }
    } finally {
      this.isApplying = false
    }
  }

  private awaitExpiry(now: number): void {
    this.expiry?.interruptUnsafe()
    this.expiry = undefined
    const next = Math.min(...this.layers.controls.map(({ expiresAt = Infinity }) => expiresAt))
    if (next === Infinity || this.isClosed) return
    const expire = (): void => {
      this.expiry = undefined
      this.set({})
    }
    this.expiry = startFiber(this.context, Effect.map(sleepInBackground(next - now), expire))
  }
}

export const optionsKind: Kind<LiveOptions> = { id: "options", series: () => [], status: (live) => live.status }
