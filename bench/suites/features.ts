import * as cockatiel from "cockatiel"
import { Effect, Layer, Metric, PartitionedSemaphore, Random, Schedule, Semaphore, Stream } from "effect"
import {
  Bulkhead,
  CircuitBreaker,
  Dependency,
  Fallback,
  Hedge,
  Limit,
  Retry,
  Status,
  Timeout,
  Work
} from "effect-bulkhead"
import { PrometheusMetrics } from "effect/observability"
import { effectTrial, type Load, promiseTrial } from "../harness/callers.ts"
import type { Case } from "../harness/suite.ts"

// Each feature at a usual size and at ten times that, beside the nearest thing that a user would otherwise reach for.

const task = () => Promise.resolve(1)
const work = Work.promise(task)
const bare = Effect.promise(task)
const queue = { size: 100_000, maxWait: "1 minute" } as const
const one: Load = { calls: 30_000, callers: 1 }
const PRIORITIES = ["high", "normal", "low"] as const

const sizes = (usual: number, make: (size: number) => Omit<Case, "unit"> & Partial<Case>): Array<Case> =>
  [usual, usual * 10].map((size) => ({ unit: "ns/call", ...make(size) }))

const sharing = (callers: number) => {
  const load = { calls: 30_000, callers }
  const through = (settings: Partial<Bulkhead.Settings>, claim: (index: number) => Bulkhead.CallOptions) =>
    effectTrial(
      load,
      Effect.map(
        Bulkhead.make({ name: "db", limit: 8, queue, ...settings }),
        (bulkhead) => (index: number) => work.pipe(bulkhead.with(claim(index)))
      )
    )
  const key = (index: number) => `tenant-${index % (callers / 2)}`
  const perKey = { limit: 2, queue: callers }
  class Db extends Dependency.Service<Db>()("db", { bulkhead: { limit: 8, queue, perKey } }) {}
  return {
    name: `Sharing a limit of 8: ${callers} callers, ${callers / 2} keys`,
    contenders: {
      "keys": through({ perKey }, (index) => ({ key: key(index) })),
      "keys, through Dependency": effectTrial(
        load,
        Effect.succeed((index: number) => work.pipe(Db.with({ key: key(index) }))),
        Db.layer
      ),
      "partitions": through({ partitions: { a: { reserved: 2 }, b: { max: 4 }, c: {} } }, (index) => ({
        partition: "abc"[index % 3]
      })),
      "priorities and weights": through({}, (index) => ({ priority: PRIORITIES[index % 3], weight: 1 + index % 2 })),
      "nothing shared": effectTrial(
        load,
        Effect.map(Bulkhead.make({ name: "db", limit: 8, queue }), (db) => () => db(work))
      ),
      "adaptive limit": effectTrial(
        load,
        Effect.map(
          Bulkhead.make({ name: "db", limit: Limit.adaptive({ min: 8, max: 9 }), queue }),
          (db) => () => db(work)
        )
      ),
      "PartitionedSemaphore (no caps)": effectTrial(
        load,
        Effect.map(
          PartitionedSemaphore.make<string>({ permits: 8 }),
          (semaphore) => (index: number) => semaphore.withPermit(key(index))(bare)
        )
      )
    }
  }
}

/** The waiters stay where they are, so this shows the cost of choosing apart from that of a larger working set. */
const crowd: Case = {
  name: "A call that queues and is admitted, beside keys that each have a waiter",
  unit: "ns/call",
  contenders: Object.fromEntries([10, 1000, 50_000].map((keys) => [
    `${keys} keys`,
    effectTrial(
      { calls: 30_000, callers: 2 },
      Effect.gen(function*() {
        const db = yield* Bulkhead.make({ name: "db", limit: keys + 1, queue, perKey: { limit: 1 } })
        for (let i = 0; i < 2 * keys; i++) {
          yield* Effect.forkScoped(db.with({ key: i % keys })(Effect.never), { startImmediately: true })
        }
        return (index: number) => work.pipe(db.with({ key: `tenant-${index % 2}` }))
      })
    )
  ]))
}

const hedge = (callers: number) => {
  const load = { calls: 30_000, callers }
  return {
    name: `Hedge that is not needed: ${callers} callers`,
    contenders: {
      "fixed delay": effectTrial(load, Effect.map(Hedge.make({ delay: 1000 }), (hedge) => () => hedge(work))),
      "percentile": effectTrial(load, Effect.map(Hedge.make({ percentile: 99 }), (hedge) => () => hedge(work))),
      "Effect.race with a delay": effectTrial(load, Effect.succeed(() => Effect.race(bare, Effect.delay(bare, 1000))))
    }
  }
}

const streams = (chunks: number) => {
  const load = { calls: 100_000 / chunks, callers: 1 }
  const stream = Stream.range(1, chunks, 1)
  return {
    name: `A Stream of ${chunks} chunks`,
    contenders: {
      "bulkhead.stream": effectTrial(
        load,
        Effect.map(Bulkhead.make({ name: "db", limit: 8 }), (db) => () => Stream.runDrain(db.stream(stream)))
      ),
      "Semaphore.takeScoped": effectTrial(
        load,
        Effect.map(Semaphore.make(8), (db) => () => Stream.runDrain(Stream.unwrap(Effect.as(db.takeScoped(1), stream))))
      )
    }
  }
}

const timedStreams = (chunks: number) => {
  const load = { calls: 30_000 / chunks, callers: 1 }
  const stream = Stream.mapEffect(Stream.range(1, chunks, 1), () => bare)
  class Db extends Dependency.Service<Db>()("db", { timeout: 1000, bulkhead: { limit: 8 } }) {}
  const timed = Stream.timeoutOrElse(stream, { duration: 1000, orElse: () => Stream.fail("timed out") })
  return {
    name: `A permit and a time limit for each of ${chunks} chunks, which each await a promise`,
    contenders: {
      "effect-bulkhead": effectTrial(load, Effect.succeed(() => Stream.runDrain(Db.stream(stream))), Db.layer),
      "Semaphore and Stream.timeoutOrElse": effectTrial(
        load,
        Effect.map(Semaphore.make(8), (db) => () => Stream.runDrain(Stream.unwrap(Effect.as(db.takeScoped(1), timed))))
      )
    }
  }
}

const windows = (calls: number) => {
  const breaker = (settings: CircuitBreaker.Settings) =>
    effectTrial(one, Effect.map(CircuitBreaker.make({ name: "db", ...settings }), (breaker) => () => breaker(bare)))
  return {
    name: `Breaker window of ${calls} calls or seconds`,
    contenders: {
      "by calls": breaker({ window: { calls } }),
      "by duration": breaker({ window: { duration: calls * 1000 } }),
      "by calls, with slow calls": breaker({ window: { calls }, slowCall: { duration: 1000, rate: 1 } })
    }
  }
}

const lastGood = (keys: number) => ({
  name: `lastGood: ${keys} keys, half remembered`,
  contenders: {
    "effect-bulkhead": effectTrial(
      one,
      Effect.map(
        Fallback.lastGood<number>({ maxEntries: keys / 2, maxAge: "1 hour" }),
        (lastGood) => () => Effect.flatMap(Random.nextIntBetween(1, keys), (key) => bare.pipe(lastGood(key)))
      )
    )
  }
})

const failing: Case = {
  name: "One failure, then a retry with no delay",
  unit: "ns/call",
  contenders: {
    "effect-bulkhead": effectTrial(
      { calls: 5000, callers: 100 },
      Effect.map(
        Retry.make({ idempotent: true, schedule: Schedule.recurs(1), budget: false }),
        (retry) => () => retry(failOnce())
      )
    ),
    "Effect.retry": effectTrial(
      { calls: 5000, callers: 100 },
      Effect.succeed(() => Effect.retry(failOnce(), Schedule.recurs(1)))
    )
  }
}

const failOnce = () => {
  let attempts = 0
  return Effect.flatMap(bare, () => attempts++ === 0 ? Effect.fail("down") : Effect.void)
}

const expiring = (callers: number) => {
  const load = { calls: callers * 2, callers }
  return {
    name: `Timeouts of 1 ms that fire: ${callers} callers`,
    contenders: {
      "effect-bulkhead": effectTrial(
        load,
        Effect.map(Timeout.make(1), (timeout) => () => Effect.exit(timeout(Effect.never)))
      ),
      "Effect.timeout": effectTrial(load, Effect.succeed(() => Effect.exit(Effect.timeout(Effect.never, 1)))),
      "cockatiel": promiseTrial(load, () => {
        const timeout = cockatiel.timeout(1, cockatiel.TimeoutStrategy.Aggressive)
        return () => timeout.execute(() => new Promise(() => {})).catch(() => {})
      })
    }
  }
}

const plainMetric = ({ id, state, type, ...options }: Metric.Metric.Snapshot): Metric.Metric<number, unknown> =>
  type === "Histogram"
    ? Metric.histogram(id, { ...options, boundaries: state.buckets.map(([boundary]) => boundary) })
    : type === "Counter"
    ? Metric.counter(id, options)
    : Metric.gauge(id, options)

const scrape = (dependencies: number) => {
  const options = { timeout: 1000, bulkhead: { limit: 8 }, breaker: {}, retry: {} }
  const layers = Array.from(
    { length: dependencies },
    (_, i) => Dependency.Service<never>()(`dependency-${i}`, options).layer
  )
  const all = Layer.mergeAll(Layer.empty, ...layers)
  const scraping = (read: Effect.Effect<unknown>) =>
    effectTrial({ calls: 1, callers: 1 }, Effect.succeed(() => read), all)
  return {
    name: `A scrape of ${dependencies} dependencies`,
    unit: "ns/scrape",
    contenders: {
      "reading the values": scraping(Metric.snapshot),
      "that, and Effect's Prometheus text": scraping(PrometheusMetrics.format()),
      "the same series as plain Metrics": effectTrial(
        { calls: 1, callers: 1 },
        Metric.snapshot.pipe(
          Effect.provide(all),
          Effect.provideService(Metric.MetricRegistry, new Map()),
          Effect.flatMap(Effect.forEach((series) => Metric.update(plainMetric(series), 0))),
          Effect.as(() => Metric.snapshot)
        )
      ),
      "Status.snapshot": scraping(Status.snapshot)
    }
  }
}

export const cases: ReadonlyArray<Case> = [
  ...sizes(100, sharing),
  crowd,
  ...sizes(10, hedge),
  ...sizes(10, streams),
  ...sizes(10, timedStreams),
  ...sizes(1000, windows),
  ...sizes(10_000, lastGood),
  failing,
  ...sizes(1000, expiring),
  ...sizes(100, scrape)
]
