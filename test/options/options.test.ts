import { assert, it } from "@effect/vitest"
import { Duration, Effect } from "effect"
import { Bulkhead, CircuitBreaker, Dependency, Fallback, Hedge, RateLimit, Retry, Timeout } from "effect-bulkhead"
import { parseMillis } from "../../src/internal/options/parse.ts"
import { defectOf } from "../support.ts"

const bulkhead = (options: object) => Bulkhead.make({ name: "db", limit: 1, ...options })
const breaker = (options: object) => CircuitBreaker.make({ name: "db", ...options })
const dependency = (options: any) => Effect.provide(Effect.void, Dependency.Service()("db", options).layer)

const cases: Array<[string, Effect.Effect<unknown, unknown, any>]> = [
  [
    `Invalid options for bulkhead "db":\n  limit: expected a whole number of 0 or more, got -1`,
    bulkhead({ limit: -1 })
  ],
  ["limit: expected a whole number of 0 or more, got 1.5", bulkhead({ limit: 1.5 })],
  ["limit: expected a whole number of 0 or more, got NaN", bulkhead({ limit: NaN })],
  ["limit: expected a whole number of 0 or more, got Infinity", bulkhead({ limit: Infinity })],
  ["limit: expected a whole number of 0 or more, or a Limit, got nothing", Bulkhead.make({ name: "db" } as any)],
  [`qeue: unknown key; did you mean "queue"? Allowed: name, description, limit`, bulkhead({ qeue: {} })],
  [`queue.maxwait: unknown key; did you mean "maxWait"?`, bulkhead({ queue: { size: 1, maxwait: 1 } })],
  ["queue.maxWait: expected a duration of zero or more", bulkhead({ queue: { size: 1 } })],
  ["queue: expected an object of options, got 16", bulkhead({ queue: 16 })],
  [
    "queue.size: expected a whole number from 0 to 1,000,000, got 1000001",
    bulkhead({ queue: { size: 1e6 + 1, maxWait: 1 } })
  ],
  [
    `drain: expected a duration of zero or more, such as "500 millis" or "2 seconds", got "-1 seconds"`,
    bulkhead({ drain: "-1 seconds" })
  ],
  [`name: expected a name of 1 to 200 characters, got ""`, bulkhead({ name: "" })],
  [
    "limit: expected at least the 3 permits that the partitions have reserved, got 1",
    bulkhead({ partitions: { a: { reserved: 1 }, b: { reserved: 2 } } })
  ],
  ["partitions.a.reserved: expected at most max (1), got 2", bulkhead({ partitions: { a: { reserved: 2, max: 1 } } })],
  ["perKey.queue: expected 0, as the bulkhead has no queue, got 2", bulkhead({ perKey: { limit: 1, queue: 2 } })],
  ["limit: expected a whole number of 0 or more, got -2", Effect.flatMap(bulkhead({}), (db) => db.resize(-2))],
  [`failureRate: expected a rate above 0 and up to 1, such as 0.5 or "50%", got 50`, breaker({ failureRate: 50 })],
  ["window.calls: expected either calls or duration", breaker({ window: { calls: 1, duration: 1 } })],
  ["openFor: expected a finite duration above zero", breaker({ openFor: -5 })],
  ["probes: expected a whole number from 1 to 10,000, got 0", breaker({ probes: 0 })],
  ["duration: expected a duration above zero", Timeout.make(NaN)],
  ["duration: expected a duration above zero", Timeout.make(Duration.millis(-1))],
  ["duration: expected a duration above zero", Timeout.make({ secondz: 5 } as any)],
  ["times: expected a whole number of 0 or more, got -1", Retry.make({ idempotent: true, times: -1 })],
  ["budget.ratio: expected a rate", Retry.make({ idempotent: true, budget: { ratio: 2 } })],
  ["schedule: expected a Schedule", Retry.make({ idempotent: true, schedule: 100 as any })],
  ["delay: expected a delay, a percentile or both", Hedge.make({})],
  ["percentile: expected a percentile from 50 to below 100", Hedge.make({ percentile: 100 })],
  ["limit: expected a whole number of 1 or more, got 0", RateLimit.make({ name: "db", limit: 0, window: 1 })],
  ["maxEntries: expected a whole number from 1", Fallback.lastGood({ maxEntries: Infinity, maxAge: 1 })],
  [
    `Invalid options for dependency "db":\n  bulkhead.limit: expected a whole number`,
    dependency({ bulkhead: { limit: -1 } })
  ],
  [`braker: unknown key; did you mean "breaker"?`, dependency({ braker: {} })],
  ["timeout: expected a duration above zero", dependency({ timeout: 0 })],
  ["timeout: expected a duration above zero", dependency({ timeout: { seconds: -1 } })],
  [`timeout.abandn: unknown key; did you mean "abandon"?`, dependency({ timeout: { duration: 5, abandn: true } })]
]

it.effect.each(cases)(
  "a bad option is a defect that says: %s",
  ([message, make]) =>
    Effect.map(
      defectOf(Effect.provide(make, RateLimit.layerMemory) as Effect.Effect<unknown>),
      (defect) => assert.include(defect, message)
    )
)

it.effect("all the mistakes are reported together, a line each", () =>
  Effect.gen(function*() {
    const lines = (yield* defectOf(bulkhead({ limit: -1, drain: "soon", limt: 2 }))).split("\n").slice(1)
    assert.sameMembers(lines.map((line) => line.split(":")[0].trim()), ["limit", "drain", "limt"])
  }))

it.each<[unknown, number | undefined]>([
  ["500ms", 500],
  ["500 milliseconds", 500],
  ["2s", 2000],
  ["1.1 s", 1100],
  [" 2 Seconds\r", 2000],
  ["1m", 60_000],
  ["1m 30s", 90_000],
  ["PT2S", 2000],
  ["pt0.5s", 500],
  ["500", 500],
  ["1_000", 1000],
  [`"2s"`, 2000],
  ["Infinity", Infinity],
  [{ minutes: 1, seconds: 1 }, 61_000],
  [[1, 5e8], 1500],
  [2_000_000n, 2],
  ["1,5 s", undefined],
  ["2 sekunden", undefined],
  ["2s later", undefined],
  ["-1s", undefined],
  ["", undefined],
  [{}, undefined],
  [null, undefined]
])("the duration %o is %o ms", (input, millis) => assert.strictEqual(parseMillis(input), millis))
