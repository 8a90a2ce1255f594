import { assert, it } from "@effect/vitest"
import { Clock, Effect, Fiber, Stream } from "effect"
import { Control, Dependency, Execution, RateLimit, Work } from "effect-bulkhead"
import { TestClock } from "effect/testing"
import { dependency, finished, inTurn, refused, reset } from "../errors/support.ts"
import { defectOf, observed, resultOf, start, startMany, stateOf } from "../support.ts"
import { queue, spending, tokenLimit } from "./support.ts"

const rateLimit = { limit: 1000, window: "1 hour", quotas: { tokens: { limit: 100, window: "1 hour" } } } as const

const spent = (limit: RateLimit.RateLimit<string, "tokens">) =>
  Effect.map(limit.stats, ({ quotas }) => quotas.tokens.spent)

it.effect.each(["sliding-window", "token-bucket", "fixed-window"] as const)(
  "a call takes from all its quotas or from none: %s",
  (algorithm) =>
    Effect.gen(function*() {
      const limit = yield* tokenLimit({ limit: 2, algorithm })
      yield* spending(limit, 60)
      const error = yield* Effect.flip(spending(limit, 60))
      assert.include(error.message, `Rate limit "llm" of 100 tokens per 1s is used up.`)
      yield* spending(limit, 40)
      assert.include((yield* Effect.flip(spending(limit, 0))).message, "2 calls per 1s")
    })
)

it.effect("a report gives back or charges the difference, and a second one replaces the first", () =>
  Effect.gen(function*() {
    const limit = yield* tokenLimit()
    yield* spending(limit, 100, 10)
    yield* limit.with({ cost: { tokens: 90 } })(Effect.forEach([5, 20], (tokens) => RateLimit.report({ tokens })))
    yield* spending(limit, 1, 69.5)
    assert.deepStrictEqual([yield* spent(limit), yield* resultOf(spending(limit, 1))], [100, "Exceeded"])
  }))

it.effect("a refund starts a waiter at once, though its turn seemed too far off", () =>
  Effect.gen(function*() {
    const limit = yield* tokenLimit({ queue: { size: 1, maxWait: 200 } })
    yield* start(limit.with({ cost: { tokens: 100 } })(Effect.delay(RateLimit.report({ tokens: 10 }), 100)))
    const waiter = yield* start(limit.with({ cost: { tokens: 90 } })(Clock.currentTimeMillis))
    yield* TestClock.adjust(200)
    assert.strictEqual(yield* Fiber.join(waiter), 100)
  }))

it.effect("a refund that comes after its window makes no room in the next", () =>
  Effect.gen(function*() {
    const limit = yield* tokenLimit()
    yield* start(limit.with({ cost: { tokens: 100 } })(Effect.delay(RateLimit.report({ tokens: 0 }), 1600)))
    yield* TestClock.adjust(1500)
    yield* spending(limit, 100)
    yield* TestClock.adjust(200)
    assert.strictEqual(yield* resultOf(spending(limit, 1)), "Exceeded")
  }))

it.effect("a Stream reports from inside, under a timeout", () =>
  Effect.gen(function*() {
    const llm = yield* dependency({ rateLimit, timeout: 100, bulkhead: { limit: 1 } })
    const answer = Stream.tap(Stream.make(3, 7), (tokens) => RateLimit.report({ tokens }))
    yield* Stream.runDrain(llm.with({ cost: { tokens: 100 } }).stream(answer))
    assert.strictEqual(yield* spent(llm.rateLimit), 7)
  }))

it.effect("each retry has a cost of its own, and one that never arrived gets it back", () =>
  Effect.gen(function*() {
    const llm = yield* dependency({ rateLimit, idempotent: true, retry: { times: 2 } })
    const { work } = inTurn(Effect.fail(refused), Effect.fail(reset), RateLimit.report({ tokens: 5 }))
    yield* finished(llm.with({ cost: { tokens: 30 } })(work))
    assert.strictEqual(yield* spent(llm.rateLimit), 0 + 30 + 5)
  }))

it.effect("a hedge has a cost of its own, and is not sent if that does not fit", () =>
  Effect.gen(function*() {
    const llm = yield* dependency({ rateLimit: { ...rateLimit, queue }, idempotent: true, hedge: { delay: 10 } })
    yield* finished(llm.with({ cost: { tokens: 30 } })(inTurn(Effect.never, RateLimit.report({ tokens: 5 })).work))
    const { starts, work } = inTurn(Effect.sleep(50))
    yield* finished(llm.with({ cost: { tokens: 60 } })(work))
    assert.deepStrictEqual([yield* spent(llm.rateLimit), starts.length], [30 + 5 + 60, 1])
  }))

it.effect("a rate limit around several calls adds up their reports, but not those of another dependency", () =>
  Effect.gen(function*() {
    const [outer, inner] = [yield* tokenLimit({ name: "outer" }), yield* tokenLimit()]
    const other = yield* dependency({ rateLimit })
    const calls = [spending(inner, 20, 3), spending(inner, 20, 4), other.protect(RateLimit.report({ tokens: 50 }))]
    yield* outer.with({ cost: { tokens: 80 } })(Effect.all(calls))
    assert.deepStrictEqual(yield* Effect.forEach([outer, inner, other.rateLimit], spent), [7, 7, 50])
  }))

it.effect("a cost that can never fit is refused before any wait, and is not retried", () =>
  Effect.gen(function*() {
    const llm = yield* dependency({ rateLimit: { ...rateLimit, queue }, bulkhead: { limit: 1, queue }, retry: {} })
    yield* start(llm.protect(Effect.never))
    const error = yield* Effect.flip(llm.with({ cost: { tokens: 101 } })(Effect.void))
    assert.strictEqual(error.message, `Rate limit "api" of 100 tokens per 1h can never fit a call that costs 101.`)
    assert.strictEqual(yield* resultOf(spending(yield* tokenLimit({ queue }), 101)), "TooHeavy")
  }))

it.effect("a bad cost or report says what is wrong, and the breaker does not hear of it", () =>
  observed(({ logs }) =>
    Effect.gen(function*() {
      const llm = yield* dependency({ rateLimit, breaker: {} })
      const withCost = (cost: unknown) => defectOf(llm.with({ cost: cost as never })(Effect.void))
      assert.include(yield* withCost({ token: 1 }), `cost: expected one of the quotas ["tokens"], got "token"`)
      assert.include(yield* withCost({ tokens: NaN }), "cost.tokens: expected a finite number of 0 or more, got NaN")
      assert.include(yield* withCost(5), "cost: expected an object")
      assert.strictEqual((yield* llm.breaker.stats).calls, 0)
      yield* RateLimit.report({ tokens: 1 })
      yield* Effect.replicateEffect(llm.protect(RateLimit.report({ token: 1, tokens: undefined })), 2)
      assert.deepStrictEqual(logs, [`Warn RateLimit.report named "token", which is no quota of rate limit "api"`])
    })
  ))

it.effect("a bad report is logged once, and costs the caller neither its result nor the quota its estimate", () =>
  observed(({ logs }) =>
    Effect.gen(function*() {
      const limit = yield* tokenLimit()
      for (const used of [NaN, -1]) yield* spending(limit, 10, used)
      assert.deepStrictEqual([yield* spent(limit), logs.length], [20, 1])
      assert.include(logs[0], "usage.tokens: expected a finite number of 0 or more, got NaN")
    })
  ))

it.effect.each([[90, 1, 3], [90, 20, 3], [30, 1, 20], [30, 20, 20]])(
  "waiting tenants get equal shares beside prompts of %i tokens from %i callers, with %i callers each",
  ([tokens, callers, others]) =>
    Effect.gen(function*() {
      const limit = yield* tokenLimit({ queue })
      const got = { huge: 0, a: 0, b: 0 }
      const calls = (key: keyof typeof got, tokens: number) =>
        Effect.forever(
          limit.with({ key, cost: { tokens } })(Effect.suspend(() => (got[key] += tokens, Effect.sleep(5))))
        )
      yield* startMany(callers, calls("huge", tokens))
      for (const key of ["a", "b"] as const) yield* startMany(others, calls(key, 2))
      yield* TestClock.adjust("20 seconds")
      const total = got.huge + got.a + got.b
      for (const share of Object.values(got)) assert.approximately(share / total, 1 / 3, 0.08, JSON.stringify(got))
      assert.isAbove(total, 1700)
    })
)

it.effect("a trickle of small costs does not starve a tenant that has had big ones", () =>
  Effect.gen(function*() {
    const limit = yield* tokenLimit({ queue })
    yield* start(Effect.forever(limit.with({ key: "small", cost: { tokens: 1 } })(Effect.sleep(300))))
    const big = yield* startMany(4, limit.with({ key: "big", cost: { tokens: 100 } })(Effect.void))
    yield* TestClock.adjust("12 seconds")
    assert.deepStrictEqual(big.map(stateOf), Array(4).fill("ok"))
  }))

it.effect("a tenant that floods the quota takes turns with the others, and a higher priority goes first", () =>
  Effect.gen(function*() {
    const limit = yield* RateLimit.make({ name: "api", limit: 1, window: 10, queue: { size: 6, maxWait: 1000 } })
    const order: Array<string> = []
    const call = (key: string) => Execution.with({ key })(limit(Effect.sync(() => order.push(key))))
    const noisy = yield* startMany(20, call("noisy"))
    yield* start(limit.with({ priority: "high" })(Effect.sync(() => order.push("urgent"))))
    yield* startMany(2, call("quiet"))
    yield* TestClock.adjust(100)
    assert.deepStrictEqual(order, ["noisy", "urgent", "noisy", "quiet", "noisy", "quiet", "noisy"])
    assert.sameMembers([...new Set(noisy.map(stateOf))], ["ok", "Exceeded"])
  }))

it.effect("small costs do not starve a big one", () =>
  Effect.gen(function*() {
    const limit = yield* tokenLimit({ queue })
    const small = (key: number) => Effect.forever(limit.with({ key, cost: { tokens: 1 } })(Effect.sleep(50)))
    yield* Effect.forEach([1, 2, 3, 4], (key) => start(small(key)))
    yield* TestClock.adjust(2000)
    const big = yield* start(spending(limit, 100))
    yield* TestClock.adjust(1100)
    assert.strictEqual(stateOf(big), "ok")
  }))

it.effect("a big cost that leaves the queue lets those behind it start", () =>
  Effect.gen(function*() {
    const limit = yield* tokenLimit({ queue })
    yield* spending(limit, 50)
    const [big, small] = [yield* start(spending(limit, 100)), yield* start(spending(limit, 50))]
    assert.strictEqual(stateOf(small), "pending")
    yield* Fiber.interrupt(big)
    assert.strictEqual(stateOf(small), "ok")
  }))

it.effect("quotas can change while calls wait, and what was spent stays spent", () =>
  observed(() =>
    Effect.gen(function*() {
      const limit = yield* tokenLimit({ queue })
      const resize = (tokens: number) => Control.set("llm", { rateLimit: { quotas: { tokens: { limit: tokens } } } })
      yield* spending(limit, 100)
      const waiters = [yield* start(spending(limit, 50)), yield* start(spending(limit, 90))]
      yield* resize(150)
      assert.deepStrictEqual(waiters.map(stateOf), ["ok", "pending"])
      yield* resize(80)
      assert.deepStrictEqual(waiters.map(stateOf), ["ok", "TooHeavy"])
    })
  ))

it.effect("a change to a quota's limit need not repeat its window", () =>
  Effect.gen(function*() {
    class Llm extends Dependency.Service<Llm>()("llm", { rateLimit }) {}
    const changed = Effect.andThen(Llm.update({ rateLimit: { quotas: { tokens: { limit: 5 } } } }), Llm)
    const { quotas } = yield* Effect.provide(Effect.flatMap(changed, (llm) => llm.rateLimit.stats), Llm.layer)
    assert.deepStrictEqual(quotas.tokens, { limit: 5, windowMillis: 3_600_000, spent: 0 })
  }))

it.effect("a deadline that ends a wait for tokens does not blame the breaker, and spends nothing", () =>
  Effect.gen(function*() {
    const llm = yield* dependency({ rateLimit: { ...rateLimit, queue }, bulkhead: { limit: 2 }, breaker: {} })
    yield* start(llm.with({ cost: { tokens: 100 } })(Effect.never))
    const waiter = yield* start(llm.with({ cost: { tokens: 1 }, deadline: 100 })(Effect.void))
    yield* TestClock.adjust(100)
    assert.deepStrictEqual([stateOf(waiter), (yield* llm.breaker.stats).calls], ["TimeoutError", 0])
    assert.include(yield* llm.rateLimit.stats, { admitted: 1, queued: 0 })
  }))

it.effect("an attempt whose last step was never sent keeps its cost if an earlier step went through", () =>
  Effect.gen(function*() {
    const llm = yield* dependency({ rateLimit })
    const work = Effect.andThen(Work.promise(() => Promise.resolve()), Effect.fail(refused))
    yield* Effect.flip(llm.with({ cost: { tokens: 30 } })(work))
    assert.strictEqual(yield* spent(llm.rateLimit), 30)
  }))
