import { NodeFileSystem } from "@effect/platform-node"
import { assert, describe, it } from "@effect/vitest"
import { ConfigProvider, Effect, Layer, Result } from "effect"
import { ConfigFile, Dependency } from "effect-bulkhead"
import { TestClock } from "effect/testing"
import { fromConfig } from "../../src/internal/dependency/options.ts"
import { start, startMany, stateOf } from "../support.ts"
import { type Env, file, fromEnv } from "./support.ts"

class Delivery extends Dependency.Service<Delivery>()("delivery", {
  timeout: { duration: "2 seconds", abandon: true },
  bulkhead: { limit: 8, queue: { size: 16, maxWait: "100 millis" }, partitions: { nextDay: { reserved: 1 } } },
  breaker: { window: { calls: 50 } },
  retry: { times: 2 }
}) {}

class StockCheck extends Dependency.Service<StockCheck>()("stock-check", { bulkhead: { limit: 1 } }) {}

const withFile = (extension: string, text: string, env: Env = {}) =>
  Layer.provide(file(`limits.${extension}`, text), fromEnv(env))

const optionsUnder = <E>(config: Layer.Layer<never, E>, { compartment, options }: Dependency.Any = Delivery) =>
  Effect.map(Effect.provide(fromConfig([{ name: compartment, options }]), config), ([plan]): any => plan.options)

const errorUnder = <E extends { readonly message: string }>(config: Layer.Layer<never, E>) =>
  Effect.map(
    Effect.result(Layer.build(Layer.provide(Dependency.layerConfig(Delivery, StockCheck), config))),
    (result) => Result.isFailure(result) ? result.failure.message : "no error"
  )

it.effect("the environment changes the running policies field by field", () =>
  Effect.gen(function*() {
    const { bulkhead } = yield* Delivery
    const running = yield* start(Delivery.protect(Effect.never))
    yield* startMany(40, Delivery.protect(Effect.never))
    assert.include(yield* bulkhead.stats, { limit: 12, queued: 16 })
    yield* TestClock.adjust(500)
    assert.strictEqual(stateOf(running), "TimeoutError")
  }).pipe(
    Effect.provide(
      Layer.provide(Delivery.layerConfig, fromEnv({ DELIVERY_BULKHEAD_LIMIT: "12", DELIVERY_TIMEOUT: "500ms" }))
    )
  ))

const expected = {
  timeout: { duration: 1500, abandon: true },
  bulkhead: { limit: 12, queue: { size: 16, maxWait: 500 }, partitions: { nextDay: { reserved: 2 } } },
  breaker: { window: { duration: 60_000 }, failureRate: 0.25 },
  retry: { times: 2, budget: false }
}

const yaml = `# Limits
delivery:
  timeout: 1.5 s
  bulkhead:
    limit: 12
    queue:
      max-wait: 500ms
    partitions:
      next-day: { reserved: 2 }
  breaker:
    window: { duration: 1m }
    failure-rate: 25%
  retry:
    budget: off
`

const toml = `[delivery]
timeout = 1500
retry.budget = false
[delivery.bulkhead]
limit = 12
queue.max_wait = "PT0.5S"
partitions.next_day.reserved = 2
[delivery.breaker]
failure_rate = 0.25
window = { duration = "60 Seconds" }
`

const json = `{ "Delivery": { // a comment
  "timeout": "1.5 seconds", "bulkhead.limit": "12", "retry": { "budget": false },
  "bulkhead": { "queue": { "maxWait": 500 }, "partitions": { "nextDay": { "reserved": 2 } } },
  "breaker": { "failureRate": "25 %", "window": { "duration": "1 min" }, }
} }`

const env = {
  DELIVERY_TIMEOUT: "1.5s\r",
  DELIVERY_BULKHEAD_LIMIT: " 12 ",
  DELIVERY_BULKHEAD_QUEUE_MAX_WAIT: `"500ms"`,
  DELIVERY_BULKHEAD_QUEUE_SIZE: "",
  DELIVERY_BULKHEAD_PARTITIONS_NEXT_DAY_RESERVED: "2",
  DELIVERY_BREAKER_WINDOW_DURATION: "1m",
  DELIVERY_BREAKER_FAILURERATE: "25%",
  DELIVERY_RETRY_BUDGET: "False",
  DELIVERY_URL: "http://127.0.0.1",
  DELIVERY_PORT_80_TCP: "80",
  DELIVERY_EU_BULKHEAD_LIMIT: "99"
}

describe("the same limits, however they are typed", () => {
  it.effect.each([["yaml", yaml], ["toml", toml], ["json", json]])(
    "%s, plain and as Windows saves it",
    ([extension, text]) =>
      Effect.gen(function*() {
        for (const saved of [text, `\uFEFF${text.replaceAll("\n", "\r\n")}`]) {
          assert.deepStrictEqual(yield* optionsUnder(withFile(extension, saved)), expected)
        }
      })
  )

  it.effect("the environment, among other variables with the same prefix", () =>
    Effect.map(optionsUnder(fromEnv(env)), (options) => assert.deepStrictEqual(options, expected)))

  it.effect("keys joined by dots from the top", () =>
    Effect.map(
      optionsUnder(withFile("yml", "stock-check.bulkhead.limit: 3\nstock-check.bulkhead:\n  drain: 1s"), StockCheck),
      (options) => assert.deepStrictEqual(options, { bulkhead: { limit: 3, drain: 1000 } })
    ))

  it.effect.each(["stock-check", "stock_check", "stockCheck"])("a dependency's name as %s", (name) =>
    Effect.map(
      optionsUnder(withFile("yml", `${name}:\n  bulkhead:\n    limit: 3`), StockCheck),
      (options) => assert.deepStrictEqual(options, { bulkhead: { limit: 3 } })
    ))

  it.effect.each([["yaml", "# nothing yet\n"], ["json", ""], ["yaml", "delivery:\n"]])(
    "an empty %s file changes nothing",
    ([extension, text]) =>
      Effect.map(optionsUnder(withFile(extension, text)), (options) => assert.strictEqual(options.bulkhead?.limit, 8))
  )
})

describe("the environment goes over the file, and the rest of the file stays", () => {
  const over = { DELIVERY_BULKHEAD_LIMIT: "20" }
  const merged = { ...expected, bulkhead: { ...expected.bulkhead, limit: 20 } }

  it.effect("with ConfigFile", () =>
    Effect.map(optionsUnder(withFile("yaml", yaml, over)), (options) => assert.deepStrictEqual(options, merged)))

  it.effect("with providers joined by hand", () => {
    const provider = ConfigProvider.fromEnv({ env: over }).pipe(
      ConfigProvider.constantCase,
      ConfigProvider.orElse(ConfigProvider.fromUnknown({ delivery: expected }))
    )
    return Effect.map(
      optionsUnder(ConfigProvider.layer(provider)),
      (options) => assert.deepStrictEqual(options, merged)
    )
  })
})

describe("mistakes", () => {
  it.effect("of every dependency and source are reported together", () =>
    Effect.gen(function*() {
      const file =
        "delivery:\n  bulkhed:\n    limit: 3\n    drain: 1\n  breaker:\n    failure_rate: 50\nstock-check:\n  retry:\n    times: 1"
      const message = yield* errorUnder(
        withFile("yaml", file, { DELIVERY_BULKHEAD_LIMT: "1", DELIVERY_TIMEOUT: "soon" })
      )
      for (
        const part of [
          `Invalid configuration for dependency "delivery"`,
          `bulkhed: unknown key; did you mean "bulkhead"?`,
          `breaker.failureRate: expected a rate above 0 and up to 1, such as 0.5 or "50%", got "50"`,
          "DELIVERY_BULKHEAD_LIMT: unknown key; did you mean DELIVERY_BULKHEAD_LIMIT?",
          `got "soon" (from DELIVERY_TIMEOUT)`,
          `Invalid configuration for dependency "stock-check":\n  retry: the dependency has no retry in its code`
        ]
      ) assert.strictEqual(message.split(part).length, 2, `${part}\nin\n${message}`)
    }))

  it.effect.each([
    ["yaml", "delivery:\n  bulkhead: 12", "bulkhead: expected keys under it (limit, queue"],
    ["yaml", "delivery:\n  timeout: [1, 2]", "timeout: expected a single value, got a list"],
    ["yaml", "delivery:\n  breaker:\n    open-for: 1s\n    open_for: 2s", `is set twice, to "1s" and to "2s"`],
    ["yaml", "delivery:\n  bulkhead:\n    partitions:\n      nextDya: { max: 1 }", `did you mean "nextDay"?`],
    ["yaml", "delivery:\n  bulkhead:\n    limit: 0", "limit: expected at least the 1 permits"],
    ["yaml", "delivery:\n  breaker:\n    window: { calls: 5, duration: 1s }", "breaker.window: is set twice"],
    ["yaml", "delivry:\n  timeout: 1s", `delivry: unknown key; did you mean "delivery"?`],
    ["yaml", "- delivery", "expected a key for each dependency"],
    ["json", "{ delivery", "limits.json: "],
    ["ini", "", "expected a .json, .jsonc, .yaml, .yml or .toml file"]
  ])(
    "%s %j",
    ([extension, text, message]) =>
      Effect.map(errorUnder(withFile(extension, text)), (error) => assert.include(error, message))
  )

  it.effect("a missing file is named", () =>
    Effect.map(
      errorUnder(Layer.provide(ConfigFile.layer("missing.yaml"), NodeFileSystem.layer)),
      (error) => assert.include(error, "Cannot read missing.yaml")
    ))
})
