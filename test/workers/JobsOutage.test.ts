import { assert } from "@effect/vitest"
import { Clock, Deferred, Duration, Effect, Exit, Layer, Schedule, Scope } from "effect"
import { Jobs } from "effect-bulkhead/workers"
import { Redis } from "effect/persistence"
import { describeWithRedis, liveTest, redisServer } from "../redis.ts"
import { open } from "../redis/support.ts"
import { limitOf, make } from "./jobsSupport.ts"
import { eventually, until } from "./support.ts"

/** A server, and stores on it as if in separate processes, each with a link that can be cut. */
const deployment = Effect.gen(function*() {
  const redis = yield* open({ url: (yield* redisServer).url })
  const process = Effect.fnUntraced(function*(lockExpiration: number) {
    const link = { isUp: true, failures: 0 }
    const over = <A>(command: Effect.Effect<A, Redis.RedisError>) =>
      Effect.suspend(() => {
        if (link.isUp) return command
        link.failures++
        return Effect.fail(new Redis.RedisError({ cause: new Error("the link is cut") }))
      })
    const service: Redis.Redis["Service"] = {
      ...redis,
      send: (command, ...args) => over(redis.send(command, ...args)),
      eval: (script) => (...params) => over(redis.eval(script)(...params))
    }
    const layer = Jobs.layerRedis({ lockExpiration, pollInterval: 20 })
    const context = yield* Layer.build(Layer.provide(layer, Layer.succeed(Redis.Redis, service)))
    return { link, within: Effect.provide(context) }
  })
  const keysAre = (pattern: string, count: number) =>
    until(redis.send<Array<string>>("KEYS", `effectq:${pattern}`), ({ length }) => length === count)
  return {
    redis,
    process,
    locksLapse: keysAre("lock:*", 0),
    /** The job "1" has succeeded or failed in Redis, where an unfinished id has the score 1e15. */
    hasEnded: until(redis.send("ZSCORE", "effectq:reports:ids", "1"), (score) => Number(score) !== 1e15),
    /** What another process's sweep does to the job "1" once its lock has lapsed. */
    reclaim: redis.send(
      "EVAL",
      `redis.call("RPUSH", KEYS[1], redis.call("HGET", KEYS[2], "1")) redis.call("DEL", KEYS[2], KEYS[3])`,
      "3",
      ...["", ":pending", ":owners"].map((ending) => `effectq:reports${ending}`)
    )
  }
})

const endings = {
  "succeeded": [Effect.void, ["1 Succeeded #1"]],
  "failed for good": [Effect.fail("answer"), ["1 Failed #1"]],
  "failed with no effect": [Effect.fail("unsent"), ["1 Waiting #1", "1 Running #2", "1 Succeeded #2"]],
  "was put back": [
    Effect.fail({ retryAfter: Duration.millis(1) }),
    ["1 Waiting #1", "1 Running #1", "1 Succeeded #1"]
  ]
} as const

/** Starts a job that is not idempotent. Its first run waits for `end`, and any other succeeds. */
const running = Effect.fnUntraced(function*(ending: Effect.Effect<void, unknown>, drain?: number) {
  const go = yield* Deferred.make<void>()
  let runs = 0
  const jobs = yield* make(
    yield* limitOf(2),
    () => ++runs > 1 ? Effect.void : Effect.andThen(Deferred.await(go), ending),
    {
      idempotent: false,
      drain,
      retrySchedule: Schedule.spaced(1),
      classify: (error) => error === "answer" || error === "unsent" ? error : "throttled"
    }
  )
  yield* jobs.offer(1, { id: "1" })
  yield* eventually(() => runs === 1)
  return { ...jobs, end: Effect.andThen(Deferred.succeed(go, undefined), eventually(() => jobs.log.length > 1)) }
})

describeWithRedis("Jobs.layerRedis in an outage", () => {
  for (const [name, [ending, states]] of Object.entries(endings)) {
    for (const isReclaimed of name === "was put back" ? [false] : [false, true]) {
      liveTest(`a job that ${name} keeps that result${isReclaimed ? ", even if it is reclaimed" : ""}`, function*() {
        const { hasEnded, locksLapse, process, reclaim } = yield* deployment
        const { link, within } = yield* process(300)
        const jobs = yield* within(running(ending))
        link.isUp = false
        yield* jobs.end
        yield* locksLapse
        // Effect's store would have given up by now.
        yield* Effect.sleep(600)
        if (isReclaimed) yield* reclaim
        link.isUp = true
        yield* hasEnded
        assert.deepStrictEqual(jobs.log, ["1 Running #1", ...states])
      })
    }

    liveTest(`a job that came back to its process while running, and then ${name}, keeps that result`, function*() {
      const { hasEnded, process, reclaim, redis } = yield* deployment
      const jobs = yield* (yield* process(60_000)).within(running(ending))
      yield* reclaim
      yield* until(redis.send("HGET", "effectq:reports:attempts", "1"), (count) => count === "2")
      yield* jobs.offer(2)
      yield* eventually(() => jobs.log.includes("2 Succeeded #1"))
      assert.deepStrictEqual(jobs.log.splice(1), ["2 Running #1", "2 Succeeded #1"])
      yield* jobs.end
      yield* hasEnded
      assert.deepStrictEqual(jobs.log, ["1 Running #1", ...states])
    })
  }

  liveTest("an id that is offered again runs again, although the store missed its last result", function*() {
    const { hasEnded, process, reclaim } = yield* deployment
    const jobs = yield* (yield* process(60_000)).within(running(Effect.void))
    yield* reclaim
    yield* jobs.end
    yield* hasEnded
    yield* jobs.offer(2, { id: "1", deduplicate: "untilExecuted" })
    yield* eventually(() => jobs.log.length === 4)
    assert.deepStrictEqual(jobs.log.slice(2), ["2 Running #1", "2 Succeeded #1"])
  })

  liveTest("a process that reaches Redis first leaves a running job to its owner", function*() {
    const { hasEnded, locksLapse, process } = yield* deployment
    const owner = yield* process(300)
    const jobs = yield* owner.within(running(Effect.void))
    owner.link.isUp = false
    yield* locksLapse
    const other = yield* (yield* process(60_000)).within(make(yield* limitOf(1, "other"), () => Effect.void))
    yield* other.offer(2)
    yield* eventually(() => other.log.length >= 2)
    owner.link.isUp = true
    yield* Effect.sleep(2200)
    yield* jobs.end
    yield* hasEnded
    assert.deepStrictEqual(other.log, ["2 Running #1", "2 Succeeded #1"])
  })

  for (const name of ["succeeded", "failed with no effect"] as const) {
    liveTest(`closing leaves no timer behind for a job that ${name}`, function*() {
      const { process } = yield* deployment
      const real = yield* Clock.Clock
      let timers = 0
      const clock: Clock.Clock = Object.assign(Object.create(real), {
        sleep: (time: Duration.Duration) =>
          Effect.acquireUseRelease(
            Effect.sync(() => timers++),
            () => real.sleep(time),
            () => Effect.sync(() => timers--)
          )
      })
      const scope = yield* Scope.fork(yield* Effect.scope)
      yield* Effect.gen(function*() {
        const { link, within } = yield* process(60_000)
        const jobs = yield* within(running(endings[name][0], 0))
        link.isUp = false
        yield* jobs.end
      }).pipe(Scope.provide(scope), Effect.provideService(Clock.Clock, clock))
      yield* Scope.close(scope, Exit.void)
      yield* Effect.sleep(50)
      assert.strictEqual(timers, 0)
    })
  }

  liveTest("the log has two lines, which name the cause", function*({ logs }) {
    const { link, within } = yield* (yield* deployment).process(300)
    yield* within(running(Effect.void, 0))
    link.isUp = false
    yield* eventually(() => link.failures > 80 && logs.length >= 2)
    assert.sameMembers(logs, [
      "Warn Jobs are waiting for Redis: the link is cut",
      "Warn The job store failed: the link is cut"
    ])
    link.isUp = true
  })
})
