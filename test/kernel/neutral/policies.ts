import { Context, Effect, identity, Layer, Schedule, Scheduler, type Scope, Stream } from "effect"
import {
  Bulkhead,
  CircuitBreaker,
  Dependency,
  Execution,
  Fallback,
  Guard,
  Hedge,
  Policy,
  RateLimit,
  Retry,
  Timeout
} from "effect-bulkhead"
import { type AnyEffect, type AnyStream, classify, type Note } from "./work.ts"

export interface Wrapper {
  (work: AnyEffect): AnyEffect
  readonly stream: (stream: AnyStream) => AnyStream
  readonly stats?: Effect.Effect<unknown>
}

export type Made = Effect.Effect<Wrapper, never, Scope.Scope>

/** What a policy that acts is made from. */
export interface Setup {
  readonly name: string
  /** Its timeout, delay or window. */
  readonly time: number
  readonly limit: number
  /** Turns on an option of its own. */
  readonly flag: boolean
  /** For a dependency: whether it also has the policies that it does not need, all idle. */
  readonly padded: boolean
  readonly note: Note
}

const stuckAfter = 400.3
const bulkhead = ({ limit, time }: Setup) => ({ limit, queue: { size: 2, maxWait: time * 2.1 }, stuckAfter })
const breaker = ({ flag, time }: Setup) => ({
  window: { calls: 2 },
  openFor: time * 1.1,
  probes: 1,
  countDeadline: flag
})
const retry = ({ time }: Setup) => ({ times: 2, schedule: Schedule.spaced(time / 4), budget: false as const })
const neverOpens = { window: { duration: "1 hour" }, minimumCalls: 1_000_000, per: "dependency" } as const
const plenty = { limit: 1_000_000, window: "1 hour" } as const

/** Admits `limit` calls at a time, and notes what it is told of each. */
const counting = ({ limit, name, note, time }: Setup, until: "settle" | "release") =>
  Guard.define("counting", {
    reasons: { Busy: "is busy" },
    make: () => {
      let running = 0
      const settle = (outcome: Guard.Outcome) => {
        if (until === "settle") running--
        note(name, outcome)
      }
      return {
        gauges: { running: () => running },
        decide: ({ waited }) => {
          if (running >= limit) return waited > 0 ? Guard.refuse("Busy") : Guard.wait(time / 2)
          running++
          return Guard.admit(until === "settle" ? settle : { settle, release: () => running-- })
        }
      }
    }
  }).make({ name, classify })

const admitting = (kind: string, ticket?: Guard.Ticket) =>
  Guard.define(kind, { reasons: {}, make: () => ({ decide: () => Guard.admit(ticket) }) })

const Admits = admitting("admits")
const Settles = admitting("settles", { settle: () => {} })
const Releases = admitting("releases", { release: () => {} })

const dependency = (setup: Setup, options: Dependency.Options): Made =>
  Effect.gen(function*() {
    const padding: Dependency.Options = {
      rateLimit: plenty,
      guards: [Admits(), Settles(), Releases()],
      breaker: neverOpens,
      hedge: { delay: "1 hour" },
      retry: { times: 0 },
      deadline: "1 hour"
    }
    const all = { ...setup.padded && padding, classify, stuckAfter, idempotent: true, ...options }
    class Service extends Dependency.Service<Service>()(setup.name, all as {}) {}
    const service = Context.get(yield* Layer.build(Service.layer), Service)
    const parts = service as unknown as Record<string, Required<Wrapper>>
    const stats = Effect.forEach(Object.keys(options), (key) => parts[key].stats)
    return Object.assign(Policy.pipeline(service.protect), { stats })
  })

/** The policies whose behaviour must not change. */
export const acting = {
  "bulkhead": (s) => Bulkhead.make({ name: s.name, ...s.flag ? { limit: s.limit, stuckAfter } : bulkhead(s) }),
  "bulkhead with a Limit": (s) =>
    Bulkhead.make({
      name: s.name,
      ...bulkhead(s),
      limit: { min: s.limit, max: s.limit, algorithm: () => (sample) => (s.note(s.name, sample), s.limit) }
    }),
  "timeout": (s) => Timeout.make(s.time, { name: s.name, per: s.flag ? "stream" : "element" }),
  "timeout that abandons": (s) => Timeout.make(s.time, { name: s.name, abandon: true }),
  "breaker": (s) => CircuitBreaker.make({ name: s.name, ...breaker(s), classify }),
  "breaker for slow calls": (s) =>
    CircuitBreaker.make({ name: s.name, ...breaker(s), slowCall: { duration: s.time, rate: 1 } }),
  "retry": (s) => Retry.make({ name: s.name, ...retry(s), idempotent: s.flag, classify }),
  "hedge": (s) => Hedge.make({ name: s.name, delay: s.time / 2, budget: false }),
  "rate limit": (s) =>
    RateLimit.make({ name: s.name, limit: s.limit, window: Math.round(s.time), queue: bulkhead(s).queue }),
  "guard that settles": (s) => counting(s, "settle"),
  "guard that releases": (s) => counting(s, "release"),
  "fallback": () => Effect.succeed(Fallback.always(() => Effect.succeed("fallback"))),
  "dependency": (s) => dependency(s, { timeout: { duration: s.time, abandon: s.flag }, bulkhead: bulkhead(s) }),
  "dependency with no bulkhead": (s) => dependency(s, { timeout: s.time, retry: retry(s) }),
  "dependency with everything": (s) =>
    dependency(s, {
      timeout: s.time,
      bulkhead: bulkhead(s),
      breaker: breaker(s),
      hedge: { delay: s.time * 0.7, budget: false },
      retry: retry(s),
      deadline: s.time * 2.3
    })
} satisfies Record<string, (setup: Setup) => Made>

const Unused = Context.Reference("test/Unused", { defaultValue: () => 0 })

const both = (effect: (work: AnyEffect) => AnyEffect, stream?: Wrapper["stream"]) => (): Made =>
  Effect.succeed(Object.assign(Policy.make(effect as never), stream && { stream }))

const name = "idle"

/** Wrappers that do nothing, and policies that never act. */
export const neutral = {
  "map": both(Effect.map(identity), Stream.map(identity)),
  "suspend": both((work) => Effect.suspend(() => work), (stream) => Stream.suspend(() => stream)),
  "gen": both((work) =>
    Effect.gen(function*() {
      return yield* work
    })
  ),
  "exit": both((work) => Effect.flatten(Effect.exit(work))),
  "ensuring": both(Effect.ensuring(Effect.void), Stream.ensuring(Effect.void)),
  "mask": both((work) => Effect.uninterruptibleMask((restore) => restore(work))),
  "scoped": both(Effect.scoped, Stream.scoped),
  "withSpan": both(Effect.withSpan("span"), Stream.withSpan("span")),
  "provideService": both(Effect.provideService(Unused, 1), Stream.provideService(Unused, 1)),
  "its own context": both((work) => Effect.contextWith((context) => Effect.provideContext(work, context))),
  "no yielding": both(Effect.provideService(Scheduler.PreventSchedulerYield, true)),
  "Execution.with": () => Effect.succeed(Execution.with({})),
  "idle fallback": () => Effect.succeed(Fallback.when(() => false, () => Effect.void)),
  "idle bulkhead": () => Bulkhead.make({ name, limit: 1000 }),
  "idle timeout": () => Timeout.make("1 hour", { name }),
  "idle breaker": () => CircuitBreaker.make({ name, minimumCalls: 100 }),
  "idle breaker for slow calls": () =>
    CircuitBreaker.make({ name, ...neverOpens, slowCall: { duration: "1 hour", rate: 1 } }),
  "idle retry": () => Retry.make({ name, idempotent: true, while: () => false }),
  "idle hedge": () => Hedge.make({ name, delay: "1 hour" }),
  "idle rate limit": () => RateLimit.make({ name, ...plenty }),
  "idle guard": () => Admits.make({ name }),
  "idle guard that settles": () => Settles.make({ name }),
  "idle guard that releases": () => Releases.make({ name })
} satisfies Record<string, () => Made>
