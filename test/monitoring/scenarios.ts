// Programs whose metrics are recorded, each with the alerts that it must fire.
import { Context, Effect, Layer, Schema, type Scope } from "effect"
import { Balancer, Bulkhead, CircuitBreaker, Dependency, Work } from "effect-bulkhead"
import { FleetBulkhead, FleetStore } from "effect-bulkhead/fleet"
import { Jobs } from "effect-bulkhead/workers"
import { Redis } from "effect/persistence"
import { every, seconds } from "./recording.ts"

export interface Scenario {
  readonly program: Effect.Effect<unknown, unknown, Scope.Scope>
  /** For how long it is recorded. Any trouble starts after `HEALTHY_MINUTES`. */
  readonly minutes: number
  /** Every alert that ever fires. All of them are firing at the end. */
  readonly fires: ReadonlyArray<string>
}

export const HEALTHY_MINUTES = 2

type Work = Effect.Effect<unknown, unknown>

const answer: Work = Effect.sleep(20)
const failure: Work = Effect.fail("down")

/** Answers, except in the seconds of the trouble for which `isBad` holds. */
const provider = (bad: Work, isBad: (second: number) => boolean = () => true): Work =>
  Effect.flatMap(seconds, (now) => now >= HEALTHY_MINUTES * 60 && isBad(now - HEALTHY_MINUTES * 60) ? bad : answer)

const delivery = Effect.fnUntraced(function*(options: Dependency.Options) {
  class Delivery extends Dependency.Service<Delivery>()("delivery", options) {}
  return Context.get(yield* Layer.build(Delivery.layer as Layer.Layer<Delivery>), Delivery).protect as unknown as (
    work: Work
  ) => Work
})

const calling = (options: Dependency.Options, work: Work, interval = 1000) =>
  Effect.flatMap(delivery(options), (protect) => every(interval, () => protect(work)))

const usual = { timeout: "1 second", bulkhead: { limit: 8 }, breaker: {}, retry: {}, idempotent: true } as const

const balancing = (a: Work, b: Work) =>
  Effect.flatMap(
    Balancer.make({ name: "search", members: { a, b }, retry: { times: 1 }, idempotent: true }),
    (balancer) => every(1000, () => balancer.run((member) => member))
  )

const redisDown = Effect.fail(new Redis.RedisError({ cause: "down" }))

/** A fleet whose store never answers. */
export const fleetWithoutStore = Effect.flatMap(
  Layer.build(FleetStore.layerRedis.pipe(
    Layer.provide(
      Layer.effect(Redis.Redis, Redis.make({ send: () => redisDown, subscribe: () => redisDown, connect: redisDown }))
    )
  )),
  (store) => Effect.provide(FleetBulkhead.make({ name: "payments", limit: 4 }), store)
)

const healthyAndBusy = Effect.gen(function*() {
  const protect = yield* delivery({
    ...usual,
    bulkhead: { limit: 2, queue: { size: 20, maxWait: "10 seconds" } },
    classify: (error) => error === "not found" ? "answer" : undefined
  })
  const work = (index: number) =>
    Effect.andThen(
      Effect.sleep(900),
      index % 50 === 1 ? failure : index % 3 === 0 ? Effect.fail("not found") : Effect.void
    )
  yield* every(500, (index) => index % 20 === 7 ? Effect.timeout(protect(work(index)), 100) : protect(work(index)))
  yield* every("5 minutes", () => Effect.replicateEffect(Effect.ignore(protect(answer)), 25, { concurrency: 25 }))
})

export const outage: Scenario = {
  program: calling(usual, provider(failure), 250),
  minutes: 7,
  fires: ["CallsFailing", "BreakerOpen"]
}

export const scenarios: Record<string, Scenario> = {
  "a total outage, nearly all refused by the breaker": outage,
  "a total outage of a dependency with no policy and a call a minute": {
    program: calling({}, provider(failure), 60_000),
    minutes: 7,
    fires: ["CallsFailing"]
  },
  "a provider that is down for 54 seconds of each minute": {
    program: calling(usual, provider(failure, (second) => second % 60 < 54), 500),
    minutes: 7,
    fires: ["CallsFailing", "BreakerOpen"]
  },
  "a provider that fails one call in ten": {
    program: calling({ breaker: {} }, provider(failure, (second) => second % 30 === 0), 3000),
    minutes: 22,
    fires: ["CallsUnreliable"]
  },
  "seven of eight permits hang, with no timeout": {
    program: calling({ bulkhead: { limit: 8 } }, provider(Effect.never, (second) => second < 7)),
    minutes: 7,
    fires: ["CallsHanging", "PermitsLost"]
  },
  "one call hangs, with no bulkhead": {
    program: calling({}, provider(Effect.never, (second) => second === 0)),
    minutes: 7,
    fires: ["CallsHanging"]
  },
  "one promise never settles after its timeout": {
    program: calling(usual, provider(Work.tryPromise(() => new Promise(() => {})), (second) => second === 0)),
    minutes: 7,
    fires: ["CallsHanging"]
  },
  "every call hangs until its caller leaves": {
    program: Effect.flatMap(
      delivery({}),
      (protect) => every(1000, () => Effect.timeout(protect(provider(Effect.never)), 10_000))
    ),
    minutes: 8,
    fires: ["CallersGivingUp"]
  },
  "a healthy busy service, with bursts, a few failures and many answers of no": {
    program: healthyAndBusy,
    minutes: 20,
    fires: []
  },
  "an outage of a minute": {
    program: calling(usual, provider(failure, (second) => second < 60), 2000),
    minutes: 22,
    fires: []
  },
  "a healthy dependency that observes limits which are far too tight": {
    program: calling(
      { mode: "observe", timeout: "1 second", bulkhead: { limit: 1 }, breaker: {} },
      Effect.sleep(5000)
    ),
    minutes: 10,
    fires: []
  },
  "an outage while observing": {
    program: calling({ ...usual, mode: "observe" }, provider(failure)),
    minutes: 7,
    fires: ["CallsFailing"]
  },
  "a hang while observing a timeout": {
    program: calling({ ...usual, mode: "observe" }, provider(Effect.never)),
    minutes: 7,
    fires: ["CallsHanging"]
  },
  "a rate limit that refuses a tenth of the calls": {
    program: calling({ rateLimit: { limit: 9, window: "10 seconds" } }, answer),
    minutes: 10,
    fires: ["CallsRefused"]
  },
  "a bulkhead that stands alone and is too small": {
    program: Effect.flatMap(
      Bulkhead.make({ name: "db", limit: 1 }),
      (bulkhead) => every(1000, () => bulkhead(provider(Effect.sleep(1500))))
    ),
    minutes: 7,
    fires: ["CallsRefused"]
  },
  "an outage behind a breaker that stands alone": {
    program: Effect.flatMap(
      CircuitBreaker.make({ name: "db" }),
      (breaker) => every(500, () => breaker(provider(failure)))
    ),
    minutes: 7,
    fires: ["BreakerOpen"]
  },
  "a call that waits for its own permit": {
    program: Effect.flatMap(
      Bulkhead.make({ name: "db", limit: 1, queue: { size: 1, maxWait: "1 second" } }),
      (bulkhead) => every(1000, () => bulkhead(provider(bulkhead(answer), (second) => second === 0)))
    ),
    minutes: 7,
    fires: ["BulkheadDeadlock"]
  },
  "one of a balancer's members is down, and its callers do not notice": {
    program: balancing(answer, provider(failure)),
    minutes: 10,
    fires: ["BalancerMembersSick"]
  },
  "all of a balancer's members are down": {
    program: balancing(provider(failure), provider(failure)),
    minutes: 10,
    fires: ["CallsFailing", "BalancerMembersSick"]
  },
  "a fleet whose store is down": { program: fleetWithoutStore, minutes: 4, fires: ["FleetStoreDown"] },
  "a job that fails for good": {
    program: Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "mail", limit: 1 })
      const jobs = yield* Effect.provide(
        Jobs.make({ name: "mail", schema: Schema.Int, bulkhead, maxAttempts: 1, run: () => provider(failure) }),
        yield* Layer.build(Jobs.layerMemory)
      )
      yield* every("1 minute", (index) => jobs.offer(index))
    }),
    minutes: 4,
    fires: ["JobsFailing"]
  },
  "policies that were switched off and forgotten": {
    program: delivery({ mode: "off" }),
    minutes: 61,
    fires: ["PoliciesOff"]
  }
}
