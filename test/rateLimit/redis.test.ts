import * as NodeRedis from "@effect/platform-node/NodeRedis"
import { assert } from "@effect/vitest"
import { Clock, Duration, Effect, Fiber, Layer } from "effect"
import { RateLimit, Status } from "effect-bulkhead"
import { RedisConnection } from "effect-bulkhead/redis"
import { RateLimiter, Redis } from "effect/persistence"
import { readFileSync } from "node:fs"
import { tooManyRequests } from "../errors/support.ts"
import { firstRelease, hasHistory } from "../firstRelease.ts"
import { becomes, connect, layerNewRedis, rateLimitAt, until } from "../fleet/support.ts"
import { execute } from "../installed.ts"
import { command, describeWithRedis, liveTest, redisCluster, redisServer, redisServerWith } from "../redis.ts"
import { defectOf, resultOf, start, startMany, stateOf } from "../support.ts"
import { busiest, queue, spending, tokenLimit } from "./support.ts"

const hourly = { name: "api", window: "1 hour" } as const

const KEY = "effect-bulkhead:v2:rate:{api}"

type Tap = (send: Effect.Effect<unknown, Redis.RedisError>) => Effect.Effect<unknown, Redis.RedisError>

/** A process's connection, with `tap` around each script that it runs. */
const tapped = (url: string, tap: Tap, client = RedisConnection.layer({ url }) as Layer.Layer<Redis.Redis, unknown>) =>
  Effect.map(connect(url, layerNewRedis, client), ({ redis }) => ({
    ...redis,
    eval: (script: never) => (...params: Array<unknown>) =>
      tap((redis.eval(script) as (...params: Array<unknown>) => ReturnType<Tap>)(...params))
  } as Redis.Redis["Service"]))

const inProcess = <A, E, R>(url: string, make: Effect.Effect<A, E, R>) =>
  Effect.flatMap(
    connect(url),
    ({ redis }) => Effect.provideService(Effect.provide(make, Layer.fresh(RateLimit.layerRedis)), Redis.Redis, redis)
  )

/** How many of `count` calls at once are let through. */
const admitted = (limit: RateLimit.RateLimit, count: number) =>
  Effect.map(
    Effect.replicateEffect(resultOf(limit(Effect.void)), count, { concurrency: "unbounded" }),
    (results) => results.filter((result) => result === "ok").length
  )

describeWithRedis("a rate limit on Redis", () => {
  liveTest("serves a tenant's small costs before the second big one of another", function*() {
    const quotas = { tokens: { limit: 100, window: 200 } }
    const limit = yield* inProcess((yield* redisServer).url, tokenLimit({ quotas, queue } as never))
    const order: Array<string> = []
    const call = (key: string, tokens: number) =>
      limit.with({ key, cost: { tokens } })(Effect.sync(() => order.push(key)))
    yield* spending(limit, 100)
    yield* Fiber.joinAll([...yield* startMany(3, call("big", 60)), ...yield* startMany(20, call("small", 2))])
    assert.isBelow(order.lastIndexOf("small"), order.indexOf("big", order.indexOf("big") + 1))
  })

  liveTest(
    "keeps two busy processes within one window, and serves both though the clock of one is wrong",
    function*() {
      const { url } = yield* redisServer
      const clock = yield* Clock.Clock
      const ahead = Object.create(clock, { currentTimeMillisUnsafe: { value: () => Date.now() + 60_000 } })
      // The margin is for a test machine that is too busy to run a process on time.
      const options = { name: "api", limit: 4, window: 200, margin: 200, queue: { ...queue, size: 40 } }
      const starts: Array<Array<number>> = [[], []]
      const limits = [
        yield* rateLimitAt(yield* tapped(url, (send) => send), options),
        yield* Effect.provideService(rateLimitAt(yield* tapped(url, (send) => send), options), Clock.Clock, ahead)
      ]
      for (const [index, limit] of limits.entries()) {
        const call = limit(Effect.sync(() => starts[index].push(performance.now())))
        yield* startMany(40, index === 0 ? call : Effect.provideService(call, Clock.Clock, ahead))
      }
      yield* until(() => starts.flat().length >= 32)
      assert.strictEqual(busiest(starts.flat(), 200), 4)
      assert.isAtLeast(Math.min(starts[0].length, starts[1].length), 4)
    }
  )

  for (const algorithm of ["sliding-window", "token-bucket", "fixed-window"] as const) {
    liveTest(`takes all quotas or none, and shares refunds and charges: ${algorithm}`, function*() {
      const { url } = yield* redisServer
      const make = RateLimit.make({
        ...hourly,
        limit: 5,
        algorithm,
        quotas: { tokens: { limit: 100, window: "1 day" } }
      })
      // Closing waits until Redis has heard the report.
      const once = (tokens: number, used?: number) =>
        Effect.scoped(Effect.flatMap(inProcess(url, make), (limit) => resultOf(spending(limit, tokens, used))))
      const results = yield* Effect.all([
        once(100, 10),
        once(91),
        once(50, 70),
        once(21),
        once(20),
        once(0),
        once(0),
        once(0)
      ])
      assert.deepStrictEqual(results, ["ok", "Exceeded", "ok", "Exceeded", "ok", "ok", "ok", "Exceeded"])
    })
  }

  liveTest("starts a waiter when another process has had a refund", function*() {
    const { url } = yield* redisServer
    const make = RateLimit.make({ ...hourly, limit: 9, quotas: { tokens: { limit: 100, window: "1 minute" } }, queue })
    const [a, b] = [yield* inProcess(url, make), yield* inProcess(url, make)]
    const waiter = yield* a.with({ cost: { tokens: 100 } })(Effect.gen(function*() {
      const waiter = yield* Effect.forkDetach(spending(b, 50))
      yield* becomes(Effect.map(b.stats, ({ queued }) => queued), 1)
      return yield* Effect.as(RateLimit.report({ tokens: 50 }), waiter)
    }))
    yield* Fiber.join(waiter)
    assert.strictEqual((yield* b.stats).quotas.tokens.spent, 50)
  })

  liveTest("pauses every process after a throttled answer, and lets one call go first", function*() {
    const { url } = yield* redisServer
    const b = yield* inProcess(url, tokenLimit({ queue }))
    const before = performance.now()
    yield* Effect.scoped(Effect.flatMap(
      inProcess(url, tokenLimit()),
      (a) => Effect.flip(a(Effect.fail(tooManyRequests(1000))))
    ))
    const starts = yield* Fiber.joinAll(yield* startMany(4, b(Effect.sync(() => performance.now() - before))))
    for (const [index, least] of [1000, 1100, 1150, 1200].entries()) assert.isAtLeast(starts[index], least - 2)
  })

  liveTest("needs at most one round trip a call, and none while it knows the answer", function*() {
    let trips = 0
    const redis = yield* tapped((yield* redisServer).url, (send) => Effect.tap(send, () => Effect.sync(() => trips++)))
    const limit = yield* rateLimitAt(redis, { ...hourly, limit: 510 })
    yield* becomes(Effect.sync(() => trips), 1)
    yield* Effect.replicateEffect(limit(Effect.void), 10)
    assert.strictEqual(trips, 11)
    assert.deepStrictEqual([yield* admitted(limit, 1000), yield* admitted(limit, 1000)], [500, 0])
    assert.isAtMost(trips, 13)
  })

  for (const [name, client] of Object.entries({ RedisConnection, NodeRedis })) {
    liveTest(`spends nothing on calls that a frozen Redis refuses, and has one request out (${name})`, function*() {
      const server = yield* redisServer
      let [out, most] = [0, 0]
      const count: Tap = (send) =>
        Effect.suspend(() => (most = Math.max(most, ++out), Effect.ensuring(send, Effect.sync(() => out--))))
      const redis = yield* tapped(server.url, count, client.layer({ url: server.url }))
      const limit = yield* rateLimitAt(redis, { ...hourly, limit: 100 })
      yield* limit(Effect.void)
      yield* server.freeze
      assert.deepStrictEqual([yield* admitted(limit, 100), yield* admitted(limit, 100)], [0, 0])
      assert.include((yield* Effect.flip(limit(Effect.void))).message, "did not answer")
      yield* server.thaw
      yield* becomes(resultOf(limit(Effect.void)), "ok")
      assert.deepStrictEqual([yield* admitted(limit, 200), most], [98, 1])
    })
  }

  liveTest("gives back a turn that comes after its caller has left, or after the rate limit has closed", function*() {
    const { url } = yield* redisServer
    const options = { ...hourly, limit: 2 }
    const slow = yield* tapped(url, (send) => Effect.tap(send, () => Effect.sleep(50)))
    const late = yield* Effect.scoped(Effect.gen(function*() {
      const limit = yield* rateLimitAt(slow, options)
      yield* limit(Effect.void)
      yield* Fiber.interrupt(yield* start(limit(Effect.die("started"))))
      return yield* start(limit(Effect.die("started")))
    }))
    yield* Fiber.await(late)
    assert.strictEqual(stateOf(late), "Closed")
    assert.strictEqual(yield* admitted(yield* inProcess(url, RateLimit.make(options)), 5), 1)
  })

  liveTest("goes on when Redis's clock steps back", function*() {
    const server = yield* redisServer
    const { redis } = yield* connect(server.url)
    let step = 0
    const stepping = {
      ...redis,
      eval: (script: Redis.Script<{ params: Array<unknown>; result: unknown }>) => (...params: Array<unknown>) =>
        redis.send(
          "EVAL",
          script.lua.replace("time[1] * 1000", `(time[1] + ${step}) * 1000`),
          ...[script.numberOfKeys(...params), ...script.params(...params)].map(String)
        )
    } as Redis.Redis["Service"]
    const limit = yield* rateLimitAt(stepping, {
      name: "api",
      limit: 1,
      window: 100,
      queue: { size: 1, maxWait: 10_000 }
    })
    yield* limit(Effect.void)
    step = -60
    assert.strictEqual(yield* resultOf(limit(Effect.void)), "ok")
  })

  liveTest("works under the manual's ACL, in the manual's key, and names the cause of a store's error", function*() {
    const server = yield* redisServerWith({
      config: () => ["user app on >secret ~effect-bulkhead:* &effect-bulkhead:* +@all -@dangerous"]
    })
    const url = server.url.replace("//", "//app:secret@")
    const limit = yield* inProcess(url, RateLimit.make({ ...hourly, limit: 5_000_000 }))
    assert.strictEqual(yield* admitted(limit, 3000), 3000)
    assert.deepStrictEqual(yield* command(server, "KEYS", "*"), [KEY])
    assert.include(readFileSync("docs/redis.md", "utf8"), KEY.replace("api", "NAME"))
    assert.isBelow(yield* command<number>(server, "MEMORY", "USAGE", KEY), 1000)
    assert.isAbove(yield* command<number>(server, "TTL", KEY), 3600)
    yield* command(server, "SET", KEY, "text")
    assert.include((yield* Effect.flip(limit(Effect.void))).message, "WRONGTYPE")
    assert.include(JSON.stringify(yield* Status.snapshot), "WRONGTYPE")
  })

  liveTest("keeps apart fleets with different prefixes", function*() {
    const { url } = yield* redisServer
    const { redis } = yield* connect(url)
    const callWith = (prefix: string) =>
      RateLimit.make({ ...hourly, limit: 1 }).pipe(
        Effect.flatMap((limit) => resultOf(limit(Effect.void))),
        Effect.provide(RateLimit.layerRedisWith({ prefix })),
        Effect.provideService(Redis.Redis, redis)
      )
    assert.deepStrictEqual(yield* Effect.forEach(["a:", "b:", "a:"], callWith), ["ok", "ok", "Exceeded"])
  })

  liveTest("does not start on Effect's Redis store alone, and says what to provide", function*() {
    const { url } = yield* redisServer
    const old = RateLimiter.layer.pipe(
      Layer.provide(RateLimiter.layerStoreRedis()),
      Layer.provide(NodeRedis.layer({ url }))
    )
    const make = RateLimit.make({ ...hourly, limit: 1 })
    assert.include(yield* defectOf(Effect.provide(make, old)), "Provide RateLimit.layerRedis")
    assert.strictEqual(yield* resultOf(Effect.provide(make, [old, RateLimit.layerMemory])), "ok")
  })

  if (hasHistory) {
    liveTest("counts what a process of release 0.1.0 has spent, before it starts and while it runs", function*() {
      const [{ url }, root] = [yield* redisServer, yield* firstRelease]
      const limits = [
        { ...hourly, name: "geo coder:eu", limit: 10 },
        { ...hourly, limit: 10, algorithm: "fixed-window" }
      ] as const
      const program = [
        "--import",
        "tsx",
        "test/rateLimit/firstRelease.mjs",
        `${root}/src/index.ts`,
        url,
        JSON.stringify(limits)
      ]
      const spendThree = Effect.promise(() => execute(process.execPath, program))
      yield* spendThree
      const current = yield* Effect.forEach(limits, (options) => inProcess(url, RateLimit.make(options)))
      assert.deepStrictEqual(yield* Effect.forEach(current, (limit) => admitted(limit, 2)), [2, 2])
      yield* spendThree
      assert.deepStrictEqual(yield* Effect.forEach(current, (limit) => admitted(limit, 10)), [2, 2])
      assert.isAbove(Duration.toMillis((yield* Effect.flip(current[0](Effect.void))).retryAfter!), 3_000_000)
    })
  }

  liveTest("takes any name on a Cluster", function*() {
    const { url } = yield* redisCluster
    for (const name of ["geo coder", "a}{b", "100%:é"]) {
      assert.strictEqual(yield* admitted(yield* inProcess(url, RateLimit.make({ ...hourly, name, limit: 2 })), 3), 2)
    }
  })
})
