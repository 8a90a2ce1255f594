import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Scheduler from "effect/Scheduler"
import * as Schema from "effect/Schema"
import * as F from "../../internal/options/fields.ts"
import { nowOn } from "../../internal/runtime/clock.ts"
import type { Latency } from "../Latency.ts"
import * as O from "./options.ts"
import { CurrentRequest, CurrentRun } from "./Run.ts"
import { toNanos } from "./time/Timeline.ts"

export interface Model {
  readonly latency?: Latency | undefined
  readonly capacity?: number | undefined
  readonly failureRate?: number | undefined
  readonly ignoresCancellation?: boolean | undefined
}

export interface Checked extends Model {
  readonly name?: string | undefined
  readonly seed?: number | string | undefined
  readonly changes?: ReadonlyArray<Model & { readonly at: number }> | undefined
}

const modelFields = {
  latency: Schema.optional(O.latency),
  capacity: Schema.optional(
    F.field("a whole number of 1 or more, or Infinity", (n) => n === Infinity ? n : F.valueOf(F.whole(1), n))
  ),
  failureRate: Schema.optional(O.share),
  ignoresCancellation: Schema.optional(F.flag)
}

export const Model: F.Field<Model, unknown> = Schema.Struct(modelFields)

export const Settings: F.Field<Checked, unknown> = Schema.Struct({
  ...modelFields,
  name: Schema.optional(F.name),
  seed: Schema.optional(O.seed),
  changes: Schema.optional(O.changes(Schema.Struct({ at: F.anyDuration, ...modelFields })))
})

const withChange = (base: Model, change: Model): Model => ({
  latency: change.latency ?? base.latency,
  capacity: change.capacity ?? base.capacity,
  failureRate: change.failureRate ?? base.failureRate,
  ignoresCancellation: change.ignoresCancellation ?? base.ignoresCancellation
})

/** How many start times are kept. */
const MAX_STARTS = 1000

/** Ends a call: `true` is success, `false` is failure, and `undefined` is cancellation, which skips `done`. */
export type End = (succeeded: boolean | undefined) => void

/** The state of a fake dependency. */
export class Fake {
  /** Oldest first. */
  readonly running: Set<End> = new Set()
  started = 0
  peak = 0
  private readonly startTimes: Array<number> = []
  private readonly settings: Checked
  private readonly madeAt: number
  private phases: Array<{ readonly at: number; readonly model: Model }>
  private random: (() => number) | undefined = undefined

  constructor(settings: Checked, clock: Clock.Clock) {
    this.settings = settings
    this.madeAt = nowOn(clock)
    let model: Model = {}
    this.phases = [{ ...settings, at: 0 }, ...settings.changes ?? []].map((change) => ({
      at: change.at,
      model: model = withChange(model, change)
    }))
  }

  get starts(): Array<number> {
    const oldest = this.started % MAX_STARTS
    return [...this.startTimes.slice(oldest), ...this.startTimes.slice(0, oldest)]
  }

  /** As if the change were listed for this moment: later ones still apply over it. */
  set(change: Model, context: Context.Context<never>): void {
    const now = this.elapsed(context)
    let model = withChange(this.modelAt(now), change)
    this.phases = [
      { at: -Infinity, model },
      ...(this.settings.changes ?? []).filter(({ at }) => at > now).map((later) => ({
        at: later.at,
        model: model = withChange(model, later)
      }))
    ]
  }

  elapsed(context: Context.Context<never>): number {
    return Context.get(context, CurrentRun)?.elapsed ?? nowOn(Context.get(context, Clock.Clock)) - this.madeAt
  }

  modelAt(elapsed: number): Model {
    let index = this.phases.length - 1
    while (index > 0 && this.phases[index].at > elapsed) index--
    return this.phases[index].model
  }

  /** Starts a call. `done` is called when it succeeds or fails. */
  begin(context: Context.Context<never>, done: (succeeded: boolean) => void): End {
    const elapsed = this.elapsed(context)
    const { capacity = Infinity, failureRate, latency } = this.modelAt(elapsed)
    const run = Context.get(context, CurrentRun)
    const provider = run?.provider(this.settings.name, this)
    let cancel: (() => void) | undefined
    const end: End = (succeeded) => {
      if (!this.running.delete(end)) return
      if (provider !== undefined) provider.running--
      cancel?.()
      if (succeeded !== undefined) done(succeeded)
    }
    this.startTimes[this.started++ % MAX_STARTS] = elapsed
    this.peak = Math.max(this.peak, this.running.add(end).size)
    if (provider !== undefined) {
      provider.running++
      run!.recordCall(provider, Context.get(context, CurrentRequest), this.settings.changes?.at(-1)?.at ?? 0)
    }
    if (latency === undefined && failureRate === undefined) return end

    const random = provider?.random ?? (this.random ??= O.drawsFor(this.settings.seed ?? 1, "dependency"))
    const millis = (latency?.sample(random) ?? 0) * Math.max(1, (provider?.running ?? this.running.size) / capacity)
    const succeeded = !failureRate || random() >= failureRate
    if (!(millis >= 0)) {
      end(undefined)
      throw new RangeError(`A Latency has to give zero or more milliseconds, and gave ${millis}`)
    }
    if (millis < Infinity) cancel = schedule(context, millis, () => end(succeeded))
    return end
  }
}

/** Runs `task` after `millis`, and returns a function that cancels it. A simulation needs no fiber, which is faster. */
const schedule = (context: Context.Context<never>, millis: number, task: () => void): () => void => {
  const timeline = Context.get(context, CurrentRun)?.timeline
  if (timeline !== undefined) {
    const event = timeline.at(timeline.now + toNanos(millis), task)
    return () => timeline.cancel(event)
  }
  const sleep = Context.get(context, Clock.Clock).sleep(Duration.millis(millis))
  const sleeper = Effect.runFork(sleep, { scheduler: Context.get(context, Scheduler.Scheduler) })
  sleeper.addObserver((exit) => {
    if (exit._tag === "Success") task()
  })
  return () => sleeper.interruptUnsafe()
}
