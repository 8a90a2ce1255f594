import { assert, it } from "@effect/vitest"
import { Effect, Fiber } from "effect"
import { spawnSync } from "node:child_process"
import { Agent } from "node:http"
import { fileURLToPath } from "node:url"
import { startProvider } from "../../examples/shop/demo/provider.ts"
import { call, eventually, until } from "../http/support.ts"
import { describeWithRedis, redisServer } from "../redis.ts"
import { start } from "../support.ts"
import { holdQuotes } from "./inProcess.ts"
import { startShop } from "./process.ts"

const POST = { method: "POST" }

it.live("tenants are capped, limits come from the file and the environment, and SIGTERM drains", () =>
  Effect.gen(function*() {
    const provider = yield* startProvider(0)
    const shop = yield* startShop({
      PROVIDER_URL: provider.url,
      LIMITS_FILE: fileURLToPath(new URL("limits.toml", import.meta.url)),
      DELIVERY_BULKHEAD_LIMIT: "3",
      SHUTDOWN_DELAY: "0 seconds"
    })
    assert.deepStrictEqual((yield* shop.json("/products/p1")).delivery, { days: 2, cents: 495 })
    assert.strictEqual((yield* shop.bulkhead("delivery")).limit, 3)

    const { held, release } = holdQuotes(provider)
    const as = (tenant: string) => ({ headers: { "x-tenant": tenant } })
    const agent = new Agent({ keepAlive: true })
    const accepted = yield* start(call(`${shop.url}/checkout/p1`, { ...POST, ...as("a"), agent }))
    yield* eventually(() => held.length === 1)
    assert.strictEqual((yield* shop.bulkhead("delivery")).active, 1)
    assert.strictEqual((yield* call(`${shop.url}/accounts/1`, as("a"))).status, 503)
    assert.strictEqual((yield* call(`${shop.url}/accounts/1`, as("b"))).status, 200)

    shop.running.child.kill("SIGTERM")
    yield* eventually(() => shop.running.output.includes("no longer ready"))
    yield* release
    assert.include(JSON.parse((yield* Fiber.join(accepted)).text), { order: 1, cents: 2494 })
    yield* eventually(() => shop.running.ended)
    assert.strictEqual(shop.running.child.exitCode, 0)
  }))

it.live("the demo's routes send traffic, and start and end an incident", () =>
  Effect.gen(function*() {
    const shop = yield* startShop({ DELIVERY_BREAKER_OPEN_FOR: "50 millis" })
    const put = (path: string) =>
      Effect.map(call(`${shop.url}/demo/${path}`, { method: "PUT" }), ({ status }) => status)
    const estimateIs = (status: number) => until(call(`${shop.url}/estimates/p1`), (answer) => answer.status === status)
    assert.deepStrictEqual([yield* put("provider/sad"), yield* put("traffic/-1")], [400, 400])

    yield* put("provider/down")
    yield* estimateIs(502)
    yield* put("provider/healthy")
    yield* estimateIs(200)

    yield* put("provider/slow")
    assert.strictEqual(yield* put("traffic/200"), 200)
    yield* until(shop.bulkhead("delivery"), ({ active }) => active === 8)
    assert.strictEqual(yield* put("traffic/0"), 200)
  }))

it.live("reports wait their turn, and ones that spin or exhaust their heap leave the other routes answering", () =>
  Effect.gen(function*() {
    const shop = yield* startShop()
    const request = (kind: string) => Effect.map(shop.json(`/reports/${kind}`, "POST"), ({ id }): string => id)
    const storeAnswers = Effect.forEach(
      ["/products/p1", "/accounts/1"],
      (path) => Effect.map(call(shop.url + path), ({ status }) => assert.strictEqual(status, 200))
    )
    assert.strictEqual((yield* call(`${shop.url}/reports/unknown`, POST)).status, 400)
    assert.strictEqual((yield* call(`${shop.url}/reports/unknown`)).status, 404)

    const broken = [yield* request("endless"), yield* request("oversized")]
    const sales = yield* request("sales")
    assert.strictEqual((yield* shop.json(`/reports/${sales}`)).state, "waiting")
    yield* shop.reaches(broken[0], "running")
    yield* until(
      Effect.andThen(storeAnswers, Effect.delay(call(`${shop.url}/metrics`), 100)),
      ({ text }) => /reason="OutOfMemory".*\} [1-9]/.test(text)
    )
    assert.strictEqual((yield* shop.reaches(sales, "succeeded")).result.orders, 10_000_000)
    yield* storeAnswers
  }))

describeWithRedis("with Redis", () => {
  it.live("a report that is waiting outlives a killed shop", () =>
    Effect.gen(function*() {
      const { url: REDIS_URL } = yield* redisServer
      const paused = yield* startShop({ REDIS_URL, RENDERING_BULKHEAD_LIMIT: "0" })
      const { id } = yield* paused.json("/reports/sales", "POST")
      assert.strictEqual((yield* paused.json(`/reports/${id}`)).state, "waiting")
      paused.running.child.kill("SIGKILL")
      const next = yield* startShop({ REDIS_URL })
      assert.strictEqual((yield* next.reaches(id, "succeeded")).result.orders, 10_000_000)
    }))
})

const NO_PROMTOOL = "promtool is not installed. It is in the prometheus package: apt-get install prometheus"
const skip = spawnSync("promtool", ["--version"]).error !== undefined && process.env.CI !== "true"
if (skip) process.stderr.write(`Skipped the check of the shop's metrics: ${NO_PROMTOOL}\n`)

it.live.skipIf(skip)("promtool accepts /metrics", () =>
  Effect.gen(function*() {
    const shop = yield* startShop()
    yield* shop.json("/checkout/p1", "POST")
    const { text } = yield* call(`${shop.url}/metrics`)
    assert.include(text, `"delivery"`)
    const { error, status, stderr, stdout } = spawnSync("promtool", ["check", "metrics"], {
      input: text,
      encoding: "utf8"
    })
    assert.isUndefined(error, NO_PROMTOOL)
    assert.strictEqual(status, 0, stdout + stderr)
  }))
