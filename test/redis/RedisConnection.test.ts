import { assert, it } from "@effect/vitest"
import { Cause, Config, ConfigProvider, Effect, Fiber, Layer, Queue, Redacted } from "effect"
import { RedisConnection } from "effect-bulkhead/redis"
import { Redis } from "effect/persistence"
import { once } from "node:events"
import { type AddressInfo, createServer } from "node:net"
import { inspect } from "node:util"
import { command, describeWithRedis, liveTest, redisServer, redisServerWith, untilAnswer } from "../redis.ts"
import { defectOf, resultOf, start } from "../support.ts"
import { eventually, failureOf, increment, open } from "./support.ts"

it.effect.each<[unknown, string]>([
  [{ url: "localhost:6379" }, "url: expected a URL such as redis://"],
  [{ url: "http://:hunter2@localhost" }, "url: expected a URL"],
  [{ url: "redis://:hunter2/#@localhost" }, "with the password percent-encoded"],
  [{ url: "redis://:hunter2%@localhost" }, "with the password percent-encoded"],
  [{ url: "redis://:hunter2@localhost/first" }, "url: expected a URL"],
  [{ url: ["redis://:hunter2@localhost:1", "redis://localhost:2"] }, "differ only in host and port"],
  [{ url: [] }, "url: expected a URL"],
  [{}, "url: expected a URL"],
  ["redis://:hunter2@localhost", "url: expected a URL"],
  [{ url: "redis://:hunter2@localhost", tls: { key: "hunter2" } }, "url: expected rediss://, since tls is set"],
  [{ url: "redis://localhost", password: "hunter2" }, "password: "],
  [{ url: "redis://localhost", sentinel: { password: ["hunter2"] } }, "sentinel.password: expected some text"],
  [{ url: "redis://localhost", timeout: 5 }, "timeout: expected a duration from 100 millis to an hour"]
])("names what is wrong with %j, and shows no password", ([options, expected]) =>
  Effect.gen(function*() {
    const message = yield* defectOf(open(options as RedisConnection.Options))
    assert.include(message, expected)
    assert.notInclude(message, "hunter2")
  }))

describeWithRedis("RedisConnection on one server", () => {
  liveTest("logs in and selects the database, from Config", function*() {
    const server = yield* redisServerWith({ config: () => ["user app on >p@ss/word ~* +@all"] })
    const url = `${server.url.replace("//", "//app:p%40ss%2Fword@")}/3`
    const layer = RedisConnection.layerConfig({ url: Config.Redacted("URL") }).pipe(
      Layer.provide(ConfigProvider.layer(ConfigProvider.fromUnknown({ URL: url })))
    )
    const client = yield* Effect.provide(Redis.Redis.use((redis) => redis.send<string>("CLIENT", "INFO")), layer)
    assert.match(client, /db=3 .*user=app/)
  })

  liveTest("says that the password is wrong, without showing it", function*() {
    const server = yield* redisServerWith({ config: () => ["requirepass right"] })
    const redis = yield* open({ url: Redacted.make(server.url.replace("//", "//:hunter2@")) })
    const error = yield* Effect.flip(redis.send("PING"))
    assert.include(String(error.cause), `Redis at 127.0.0.1:${server.port}: WRONGPASS`)
    assert.notInclude(inspect(error, { depth: 20, showHidden: true }) + Cause.pretty(Cause.fail(error)), "hunter2")
  })

  liveTest("hides the password when an old server quotes it back", function*() {
    const reply = "-ERR unknown command `HELLO`, with args beginning with: `3`, `AUTH`, `default`, `hunter2`\r\n"
    const server = createServer((socket) => socket.on("error", () => {}).once("data", () => socket.write(reply)))
    yield* Effect.acquireRelease(
      Effect.promise(() => once(server.listen(0, "127.0.0.1"), "listening")),
      () => Effect.sync(() => server.close())
    )
    const redis = yield* open({ url: `redis://:hunter2@127.0.0.1:${(server.address() as AddressInfo).port}` })
    assert.match(yield* failureOf(redis.send("PING")), /unknown command `HELLO`.*`default`, `\*\*\*`$/)
  })

  liveTest("starts while Redis is down, and never runs a command that failed or was interrupted", function*() {
    const server = yield* redisServer
    yield* server.stop
    const redis = yield* open({ url: server.url })
    const messages = yield* redis.subscribe("news")
    assert.include(yield* failureOf(redis.send("INCR", "n")), "ECONNREFUSED")
    yield* server.restart
    yield* server.freeze
    const late = yield* start(eventually(redis.send("INCR", "n")))
    yield* resultOf(Effect.timeout(Fiber.await(late), 300))
    yield* Fiber.interrupt(late)
    yield* server.thaw
    assert.strictEqual(yield* eventually(redis.send("GET", "n")), null)
    yield* untilAnswer(server, /^1$/, "PUBLISH", "news", "back")
    assert.deepStrictEqual(yield* Queue.take(messages), { channel: "news", message: "back" })
  })

  liveTest("gives up on a silent server, and writes nothing more to it", function*() {
    const server = yield* redisServer
    const redis = yield* open({ url: server.url, timeout: 500 })
    yield* eventually(redis.send("PING"))
    yield* server.freeze
    assert.include(yield* failureOf(redis.send("PING")), "no answer in 500 ms")
    yield* Effect.replicateEffect(Effect.flip(redis.send("INCR", "n")), 200, { concurrency: "unbounded" })
    yield* server.thaw
    assert.strictEqual(yield* eventually(redis.send("GET", "n")), null)
  })

  liveTest("does not repeat a command whose connection broke before its answer", function*() {
    const server = yield* redisServer
    const redis = yield* open({ url: server.url, timeout: "1 minute" })
    const blocked = yield* start(failureOf(redis.send("BLPOP", "list", "0")))
    yield* untilAnswer(server, /blocked_clients:1/, "INFO", "clients")
    yield* command(server, "CLIENT", "KILL", "TYPE", "normal")
    assert.include(yield* Fiber.join(blocked), "closed")
    assert.match(yield* redis.send<string>("INFO", "commandstats"), /cmdstat_blpop:calls=1,/)
  })

  liveTest("lives through a dozen outages with no log line or warning, and closes every connection", function*(seen) {
    const warnings: Array<Error> = []
    const warn = (warning: Error) => warnings.push(warning)
    yield* Effect.acquireRelease(
      Effect.sync(() => process.on("warning", warn)),
      () => Effect.sync(() => process.off("warning", warn))
    )
    const server = yield* redisServer
    const closed = yield* Effect.scoped(Effect.gen(function*() {
      const redis = yield* open({ url: server.url })
      yield* redis.subscribe("news")
      for (let outage = 0; outage < 12; outage++) {
        yield* server.stop
        yield* Effect.flip(increment(redis, "n"))
        yield* server.restart
        assert.strictEqual(yield* eventually(increment(redis, "n")), 1)
      }
      yield* Effect.replicateEffect(increment(redis, "n"), 50, { concurrency: "unbounded" })
      yield* (yield* redis.reserve).send("PING")
      return redis
    }))
    assert.deepStrictEqual([seen.logs, warnings], [[], []])
    assert.include(yield* failureOf(closed.send("PING")), "closed")
    yield* untilAnswer(server, /connected_clients:1\\r/, "INFO", "clients")
  })

  liveTest("lets a reserved connection block for longer than the timeout", function*() {
    const redis = yield* open({ url: (yield* redisServer).url, timeout: "1 second" })
    assert.strictEqual(yield* (yield* redis.reserve).send("BLPOP", "list", "1.5"), null)
  })
})
