import { Clock, Context, Effect, Latch, Layer, Option, type Scope } from "effect"
import { RateLimit } from "effect-bulkhead"
import { FleetBulkhead, FleetStore } from "effect-bulkhead/fleet"
import { RedisConnection } from "effect-bulkhead/redis"
import { Redis } from "effect/persistence"
import { TestClock } from "effect/testing"
import type { Report, Store } from "../../src/fleet/internal/protocol.ts"
import { redisServer } from "../redis.ts"

/** Lets time pass on whichever clock the test has. */
export const pass = (millis: number) =>
  Clock.clockWith((clock) => "adjust" in clock ? TestClock.adjust(millis) : Effect.sleep(millis))

/** Lets time pass until the condition holds. It is a defect if 30 seconds are not enough. */
export const until = Effect.fnUntraced(
  function*<E = never, R = never>(condition: Effect.Effect<boolean, E, R> | (() => boolean)) {
    const holds = Effect.isEffect(condition) ? condition : Effect.sync(condition)
    for (let step = 0; !(yield* holds); step++) {
      if (step === 3000) return yield* Effect.die(new Error("The condition never held"))
      yield* pass(10)
    }
  }
)

export const becomes = <A, E, R>(read: Effect.Effect<A, E, R>, expected: NoInfer<A>) =>
  until(Effect.map(read, (value) => value === expected))

export const statBecomes = <A>(
  bulkhead: { readonly stats: Effect.Effect<FleetBulkhead.Stats> },
  read: (stats: FleetBulkhead.Stats) => A,
  expected: NoInfer<A>
) => becomes(Effect.map(bulkhead.stats, read), expected)

export interface Backend {
  readonly store: Store
  /** Loses everything that the store knows. */
  readonly wipe: Effect.Effect<unknown>
}

/** Declares one test of the contract, for one store. */
export type Test = (name: string, body: (backend: Backend) => Effect.Effect<void, unknown, Scope.Scope>) => void

export const memoryBackend: Effect.Effect<Backend> = Effect.gen(function*() {
  const fresh = Effect.provide(FleetStore.FleetStore, Layer.fresh(FleetStore.layerMemory))
  let store = yield* fresh
  return {
    store: { ...store, exchange: (report) => store.exchange(report), listen: (...args) => store.listen(...args) },
    wipe: Effect.map(fresh, (empty) => store = empty)
  }
})

/** For a server that the test has only just started. */
export const layerNewRedis = FleetStore.layerRedisWith({ recoverAfterStart: false })

/** A store with connections of its own, as a process has. */
export const connect = Effect.fnUntraced(function*(
  url: string,
  layer: typeof FleetStore.layerRedis = layerNewRedis,
  client: Layer.Layer<Redis.Redis, unknown> = RedisConnection.layer({ url })
) {
  const services = yield* Effect.orDie(Layer.build(Layer.fresh(Layer.provideMerge(layer, client))))
  return { redis: Context.get(services, Redis.Redis), store: Context.get(services, FleetStore.FleetStore) }
})

export const rateLimitAt = (redis: Redis.Redis["Service"], options: RateLimit.Options) =>
  RateLimit.make(options).pipe(
    Effect.provide(Layer.fresh(RateLimit.layerRedis)),
    Effect.provideService(Redis.Redis, redis)
  )

/** A server of its own, and a client of it. */
export const redisBackend = Effect.gen(function*() {
  const server = yield* redisServer
  const { redis, store } = yield* connect(server.url)
  return { server, redis, store, wipe: Effect.orDie(redis.send("FLUSHALL")) }
})

/** One instance's way to the store, which a test can break. */
export class Wire {
  /** A cut wire fails at once. A silent one delivers nothing and never answers. */
  state: "up" | "cut" | "silent" = "up"
  /** While it is closed, reports arrive and their answers wait. */
  readonly answers = Latch.makeUnsafe(true)
  readonly delivered: Array<Report> = []

  to(store: Store): Store {
    return {
      ...store,
      exchange: (report) =>
        this.state === "cut" ? Effect.fail("the wire is cut") : this.state === "silent" ? Effect.never : Effect.tap(
          store.exchange(report),
          () => Effect.andThen(Effect.sync(() => this.delivered.push(report)), this.answers.await)
        )
    }
  }
}

export interface Instance extends FleetBulkhead.FleetBulkhead<string, FleetBulkhead.WhenStoreDown> {
  readonly wire: Wire
}

/** A fleet bulkhead that stands for one process. */
export const join = (
  store: Store,
  options: Partial<FleetBulkhead.Options> = {}
): Effect.Effect<Instance, never, Scope.Scope> =>
  Effect.gen(function*() {
    const wire = new Wire()
    const bulkhead = yield* FleetBulkhead.make({ name: "api", limit: 1, drain: 0, ...options }).pipe(
      Effect.provideService(FleetStore.FleetStore, wire.to(store))
    )
    // Closing waits for the store's answer, and nobody moves a test clock by then.
    yield* Effect.addFinalizer(() =>
      Effect.sync(() => {
        wire.state = "up"
        wire.answers.openUnsafe()
      })
    )
    return Object.assign(bulkhead, { wire })
  })

export const queue = { size: 100, maxWait: "Infinity" } as const

export const token = Effect.map(FleetBulkhead.fencingToken, Option.getOrThrow)
