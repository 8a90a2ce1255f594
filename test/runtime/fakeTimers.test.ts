import { afterEach, assert, beforeEach, describe, it, vi } from "@effect/vitest"
import { Effect, Exit, Layer, Scope, Stream } from "effect"
import { Bulkhead, CircuitBreaker, Dependency, Hedge, RateLimit, Retry, Timeout } from "effect-bulkhead"
import { stateOf } from "../support.ts"

const MINUTE = 60_000

const make = <A>(policy: Effect.Effect<A, never, Scope.Scope>) =>
  Effect.runSync(Scope.provide(policy, Scope.makeUnsafe()))
const run = Effect.runFork
const advance = (millis: number) => vi.advanceTimersByTimeAsync(millis)

/** What the fiber has come to just before `millis` have passed, and just after. */
const around = async (millis: number, fiber: Parameters<typeof stateOf>[0]) => {
  await advance(millis - 20)
  const before = stateOf(fiber)
  await advance(40)
  return [before, stateOf(fiber)]
}

afterEach(() => void vi.useRealTimers())

describe("under a test runner's fake timers", () => {
  beforeEach(() => void vi.useFakeTimers())

  it("a timeout fires on time", async () => {
    const timeout = make(Timeout.make(10 * MINUTE))
    assert.deepStrictEqual(await around(10 * MINUTE, run(timeout(Effect.never))), ["pending", "TimeoutError"])
  })

  it("a timeout fires when they are advanced in one synchronous step", () => {
    const call = run(make(Timeout.make(MINUTE))(Effect.never))
    vi.advanceTimersByTime(10 * MINUTE)
    assert.strictEqual(stateOf(call), "TimeoutError")
  })

  it("a waiter gives up after maxWait", async () => {
    const bulkhead = make(Bulkhead.make({ name: "wait", limit: 1, queue: { size: 1, maxWait: MINUTE } }))
    run(bulkhead(Effect.never))
    assert.deepStrictEqual(await around(MINUTE, run(bulkhead(Effect.void))), ["pending", "WaitTimeout"])
  })

  it("an open breaker probes again", async () => {
    const breaker = make(CircuitBreaker.make({ name: "open", minimumCalls: 1, probes: 1, openFor: MINUTE }))
    run(breaker(Effect.fail("down")))
    await advance(MINUTE / 2)
    assert.strictEqual(stateOf(run(breaker(Effect.void))), "Open")
    await advance(10 * MINUTE)
    assert.strictEqual(stateOf(run(breaker(Effect.void))), "ok")
    assert.strictEqual(Effect.runSync(breaker.state), "Closed")
  })

  it("a rate limit gives its next turn", async () => {
    const limiter = make(Layer.build(RateLimit.layerMemory))
    const options = { name: "rate", limit: 1, window: MINUTE, queue: { size: 1, maxWait: 2 * MINUTE } }
    const rateLimit = make(Effect.provideContext(RateLimit.make(options), limiter))
    run(rateLimit(Effect.void))
    assert.deepStrictEqual(await around(MINUTE, run(rateLimit(Effect.void))), ["pending", "ok"])
  })

  it("a hedge starts after its delay", async () => {
    let attempts = 0
    const call = run(make(Hedge.make({ delay: MINUTE }))(Effect.suspend(() => attempts++ ? Effect.void : Effect.never)))
    assert.deepStrictEqual(await around(MINUTE, call), ["pending", "ok"])
  })

  it("a retry waits for the error's retryAfter", async () => {
    let attempts = 0
    const work = Effect.suspend(() => attempts++ ? Effect.void : Effect.fail({ retryAfter: "4 seconds" }))
    const call = run(make(Retry.make({ idempotent: true }))(work))
    await advance(3990)
    assert.strictEqual(stateOf(call), "pending")
    await advance(2020)
    assert.strictEqual(stateOf(call), "ok")
  })

  it("a Stream times out between elements", async () => {
    const rows = Stream.concat(Stream.fromEffect(Effect.sleep(MINUTE / 2)), Stream.never)
    const reader = run(Stream.runDrain(make(Timeout.make(MINUTE)).stream(rows)))
    assert.deepStrictEqual(await around(1.5 * MINUTE, reader), ["pending", "TimeoutError"])
  })

  it("a drain ends, and interrupts what still runs", async () => {
    class Db extends Dependency.Service<Db>()("drain", { bulkhead: { limit: 1 }, drain: MINUTE }) {}
    const scope = Scope.makeUnsafe()
    const call = run(
      Effect.provideContext(Db.protect(Effect.never), Effect.runSync(Layer.buildWithScope(Db.layer, scope)))
    )
    assert.deepStrictEqual(await around(MINUTE, run(Scope.close(scope, Exit.void))), ["pending", "ok"])
    assert.notStrictEqual(stateOf(call), "pending")
  })
})

it("a timeout that was used under real timers follows fake ones, and then real ones again", async () => {
  const timeout = make(Timeout.make(30))
  await Effect.runPromise(Effect.ignore(timeout(Effect.yieldNow)))
  vi.useFakeTimers()
  assert.deepStrictEqual(await around(30, run(timeout(Effect.never))), ["pending", "TimeoutError"])
  const brief = run(timeout(Effect.sleep(1)))
  await advance(1)
  assert.strictEqual(stateOf(brief), "ok")
  vi.useRealTimers()
  assert.strictEqual((await Effect.runPromise(Effect.flip(timeout(Effect.never))))._tag, "TimeoutError")
})

it("a timeout follows fake timers that leave the clock alone, as Effect.timeout does", async () => {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] })
  const timeout = make(Timeout.make(MINUTE))
  const calls = [run(timeout(Effect.never)), run(Effect.timeout(Effect.never, MINUTE))]
  await advance(10 * MINUTE)
  vi.useRealTimers()
  await Effect.runPromise(Effect.yieldNow)
  assert.deepStrictEqual(calls.map(stateOf), ["TimeoutError", "TimeoutError"])
})
