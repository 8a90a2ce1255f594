import { Clock, Context, Duration, Effect, Exit, Scheduler, Scope } from "effect"
import { Execution, LoadShedder } from "effect-bulkhead"

/** Random arrivals at `perSecond`, or `count` at once. */
export type Flow =
  & { readonly from?: number; readonly claim?: Execution.Options | ((index: number) => Execution.Options) }
  & ({ readonly perSecond: number; readonly until: number } | { readonly count: number })

export interface Call {
  readonly flow: Flow
  readonly due: number
  readonly claim: Execution.Options
  result: "pending" | "served" | "refused"
  endedAt: number
}

/**
 * An event loop on a clock of its own, with Node's phases: timers, I/O, immediates. Work takes time only through `burn`,
 * so every run is the same.
 */
export class ModelLoop {
  now = 0
  readMillis = READ
  readonly context: Context.Context<never>
  private timers: Array<{ readonly at: number; readonly run: () => void }> = []
  private immediates: Array<() => void> = []

  constructor() {
    const nanos = () => BigInt(Math.round(this.now * 1e6))
    const clock: Clock.Clock = {
      currentTimeMillisUnsafe: () => this.now,
      currentTimeMillis: Effect.sync(() => this.now),
      currentTimeNanosUnsafe: nanos,
      currentTimeNanos: Effect.sync(nanos),
      monotonicTimeNanosUnsafe: nanos,
      monotonicTimeNanos: Effect.sync(nanos),
      sleep: (duration) =>
        Effect.callback((resume) => {
          const timer = { at: this.now + Duration.toMillis(duration), run: () => resume(Effect.void) }
          this.timers.push(timer)
          return Effect.sync(() => this.timers = this.timers.filter((other) => other !== timer))
        })
    }
    const scheduler = new Scheduler.MixedScheduler("async", (task) => (this.immediates.push(task), () => {}))
    this.context = Context.make(Scheduler.Scheduler, scheduler).pipe(Context.add(Clock.Clock, clock))
  }

  burn(millis: number): Effect.Effect<void> {
    return Effect.sync(() => void (this.now += millis))
  }

  fork<A, E>(effect: Effect.Effect<A, E>) {
    return Effect.runForkWith(this.context)(effect)
  }

  /** Makes a policy that lasts as long as the loop. */
  make<A>(make: Effect.Effect<A, never, Scope.Scope>): A {
    return Effect.runSync(Scope.provide(make, Scope.makeUnsafe()))
  }

  /**
   * Serves the flows, and returns once the loop has nothing left to do, not even a timer. On `"new"` connections a turn
   * accepts one, and the next turn reads its request.
   */
  serve(
    flows: ReadonlyArray<Flow>,
    handler: Effect.Effect<unknown, unknown> | ((call: Call) => Effect.Effect<unknown, unknown>),
    connections: "open" | "new" = "open"
  ): Array<Call> {
    const calls = schedule(flows)
    let accepted = 0
    let read = 0
    while (read < calls.length || this.timers.length + this.immediates.length > 0) {
      if (this.immediates.length === 0 && read === accepted) {
        this.now = Math.max(this.now, Math.min(calls[read]?.due ?? Infinity, ...this.timers.map(({ at }) => at)))
      }
      this.now += TURN
      const due = this.timers.filter(({ at }) => at <= this.now).sort((a, b) => a.at - b.at)
      this.timers = this.timers.filter(({ at }) => at > this.now)
      for (const { run } of due) run()
      const readable = accepted
      while (calls[accepted]?.due <= this.now && (connections === "open" || accepted === readable)) accepted++
      while (read < (connections === "open" ? accepted : readable)) this.handle(calls[read++], handler)
      for (const task of this.immediates.splice(0)) task()
    }
    return calls
  }

  private handle(call: Call, handler: Parameters<ModelLoop["serve"]>[1]): void {
    this.now += this.readMillis
    this.fork(Execution.with(call.claim)(Effect.isEffect(handler) ? handler : handler(call))).addObserver((exit) => {
      call.result = Exit.isSuccess(exit) ? "served" : "refused"
      call.endedAt = this.now += WRITE
    })
  }
}

/** What a turn, a request and a response cost in milliseconds. */
const [TURN, READ, WRITE] = [0.01, 0.03, 0.03]

const schedule = (flows: ReadonlyArray<Flow>): Array<Call> => {
  let seed = 7
  const random = () => (seed = seed * 48271 % 2147483647) / 2147483647
  const timesOf = ({ from = 0, ...flow }: Flow): Array<number> => {
    if ("count" in flow) return Array.from({ length: flow.count }, () => from)
    const times: Array<number> = []
    while ((from -= Math.log(random()) * 1000 / flow.perSecond) < flow.until) times.push(from)
    return times
  }
  return flows.flatMap((flow) =>
    timesOf(flow).map((due, index): Call => {
      const claim = typeof flow.claim === "function" ? flow.claim(index) : flow.claim ?? {}
      return { flow, due, claim, result: "pending", endedAt: Infinity }
    })
  ).sort((a, b) => a.due - b.due)
}

export const modelWithShedder = () => {
  const loop = new ModelLoop()
  return { loop, shedder: loop.make(LoadShedder.make({ name: "api" })) }
}

export const served = (calls: ReadonlyArray<Call>) => calls.filter(({ result }) => result === "served")

export const refused = (calls: ReadonlyArray<Call>) => calls.filter(({ result }) => result === "refused")

export const p99 = (calls: ReadonlyArray<Call>): number => {
  const times = served(calls).map(({ due, endedAt }) => endedAt - due).sort((a, b) => a - b)
  return times[Math.ceil(times.length * 0.99) - 1]
}
