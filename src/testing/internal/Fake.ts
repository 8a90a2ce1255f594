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
import { toNanos } from "./time/Timeline.ts"
import { CurrentRequest, CurrentWorld } from "./World.ts"

const { optional, Struct } = Schema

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
  latency: optional(O.latency),
  capacity: optional(
    F.field("a whole number of 1 or more, or Infinity", (n) => n === Infinity ? n : F.valueOf(F.whole(1), n))
  ),
  failureRate: optional(O.share),
  ignoresCancellation: optional(F.flag)
}

export const Model: F.Field<Model> = Struct(modelFields)

export const Settings: F.Field<Checked> = Struct({
  ...modelFields,
  name: optional(F.name),
  seed: optional(O.seed),
  changes: optional(O.changes(Struct({ at: F.anyDuration, ...modelFields })))
})

const over = (base: Model, change: Model): Model => ({
  latency: change.latency ?? base.latency,
  capacity: change.capacity ?? base.capacity,
  failureRate: change.failureRate ?? base.failureRate,
  ignoresCancellation: change.ignoresCancellation ?? base.ignoresCancellation
})

/** Start times that are kept. */
const MAX_STARTS = 1000

/** Ends a call: `true` is success, and `undefined` is cancellation, of which the caller needs no telling. */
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
      model: model = over(model, change)
    }))
  }

  get starts(): Array<number> {
    const oldest = this.started % MAX_STARTS
    return [...this.startTimes.slice(oldest), ...this.startTimes.slice(0, oldest)]
  }

  /** As if the change were listed for this moment: later ones still apply over it. */
  set(change: Model, context: Context.Context<never>): void {
    const now = this.elapsed(context)
    let model = over(this.modelAt(now), change)
    this.phases = [
      { at: -Infinity, model },
      ...(this.settings.changes ?? []).filter(({ at }) => at > now).map((later) => ({
        at: later.at,
        model: model = over(model, later)
      }))
    ]
  }

  elapsed(context: Context.Context<never>): number {
    return Context.get(context, CurrentWorld)?.elapsed ?? nowOn(Context.get(context, Clock.Clock)) - this.madeAt
  }

  modelAt(elapsed: number): Model {
    let index = this.phases.length - 1
    while (index > 0 && this.phases[index].at > elapsed) index--
    return this.phases[index].model
  }

  /** Starts a call, which `done` hears the end of. */
  begin(context: Context.Context<never>, done: (succeeded: boolean) => void): End {
    const elapsed = this.elapsed(context)
    const { capacity = Infinity, failureRate, latency } = this.modelAt(elapsed)
    const world = Context.get(context, CurrentWorld)
    const provider = world?.provider(this.settings.name, this)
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
      world!.reach(provider, Context.get(context, CurrentRequest), this.settings.changes?.at(-1)?.at ?? 0)
    }
    if (latency === undefined && failureRate === undefined) return end

    const random = provider?.random ?? (this.random ??= O.drawsFor(this.settings.seed ?? 1, "dependency"))
    const millis = (latency?.sample(random) ?? 0) * Math.max(1, (provider?.running ?? this.running.size) / capacity)
    const succeeded = !failureRate || random() >= failureRate
    if (!(millis >= 0)) {
      end(undefined)
      throw new RangeError(`A Latency has to give zero or more milliseconds, and gave ${millis}`)
    }
    if (millis < Infinity) cancel = after(context, millis, () => end(succeeded))
    return end
  }
}

/** Returns how to cancel. A simulation needs no fiber for this, which is much of its speed. */
const after = (context: Context.Context<never>, millis: number, run: () => void): () => void => {
  const timeline = Context.get(context, CurrentWorld)?.timeline
  if (timeline !== undefined) {
    const appointment = timeline.at(timeline.now + toNanos(millis), run)
    return () => timeline.cancel(appointment)
  }
  const sleep = Context.get(context, Clock.Clock).sleep(Duration.millis(millis))
  const sleeper = Effect.runFork(sleep, { scheduler: Context.get(context, Scheduler.Scheduler) })
  sleeper.addObserver((exit) => {
    if (exit._tag === "Success") run()
  })
  return () => sleeper.interruptUnsafe()
}
