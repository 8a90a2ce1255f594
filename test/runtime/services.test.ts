// Contract tests for Effect's clock, context, errors, queues and Rpc. `fibers.test.ts` has those for its fibers.
import { assert, it } from "@effect/vitest"
import { Cause, Clock, Context, Effect, Equal, Fiber, Schema } from "effect"
import { Bulkhead } from "effect-bulkhead"
import { PersistedQueue, Redis } from "effect/persistence"
import { Rpc, RpcGroup } from "effect/rpc"
import { TestClock } from "effect/testing"
import { clockOf, isManual, nowOn, systemClock } from "../../src/internal/runtime/clock.ts"
import { FiberLocal } from "../../src/internal/runtime/FiberLocal.ts"
import { aliasOf, deadLetter } from "../../src/internal/runtime/persistedQueue.ts"
import { withStacks } from "../../src/internal/runtime/rpc.ts"
import { start } from "../support.ts"

it.live("every fiber that was given no clock has the one system clock", () =>
  Effect.gen(function*() {
    assert.strictEqual(clockOf(yield* Effect.fiber), systemClock)
    assert.strictEqual(Effect.runSync(Clock.Clock), systemClock)
    assert.isFalse(isManual(systemClock))
  }))

it.effect("a TestClock is known as one, and its monotonic time moves with it", () =>
  Effect.gen(function*() {
    const clock = clockOf(yield* Effect.fiber)
    const before = nowOn(clock)
    yield* TestClock.adjust(1.5)
    assert.deepStrictEqual([isManual(clock), nowOn(clock) - before], [true, 1.5])
  }))

interface Value {
  readonly id: number
  isLive: boolean
}

const local = new FiberLocal<Value>("local", "~local:")
const current = Effect.withFiberSucceed((fiber) => local.get(fiber))
const under = <A>(value: Value, work: Effect.Effect<A>) =>
  Effect.withFiber((fiber) => Effect.setContext(work, local.add(fiber, value)))

it.effect("a captured context is merged key by key, so an ended value does not hide a live one", () =>
  Effect.gen(function*() {
    const [ended, live] = [{ id: 1, isLive: true }, { id: 2, isLive: true }]
    const captured = yield* under(ended, Effect.context<never>())
    ended.isLive = false
    assert.strictEqual(yield* under(live, Effect.provideContext(current, captured)), live)
    assert.strictEqual(yield* Effect.provideContext(current, captured), ended)
    assert.isUndefined(yield* Effect.provideContext(current, local.remove(captured)))
  }))

it.effect("a context shows all its keys, so those of ended values can be dropped", () =>
  Effect.gen(function*() {
    let context = Context.empty()
    for (let id = 0; id < 200; id++) {
      context = yield* Effect.setContext(under({ id, isLive: false }, Effect.context<never>()), context)
    }
    assert.include([...context.mapUnsafe.keys()], "~local:199")
    assert.isBelow(context.mapUnsafe.size, 20)
  }))

it.effect("a rejection, which is made without its constructor, is as good as one that is made with it", () =>
  Effect.gen(function*() {
    const bulkhead = yield* Bulkhead.make({ name: "db", limit: 0 })
    const quick = yield* Effect.flip(bulkhead(Effect.void))
    const usual = new Bulkhead.BulkheadError({ compartment: "db", reason: quick.reason })
    const encode = Schema.encodeSync(Bulkhead.BulkheadError)
    assert.deepStrictEqual(encode(quick), encode(usual))
    assert.instanceOf(quick, Error)
    assert.isTrue(Equal.equals(quick, yield* Effect.flip(bulkhead(Effect.void))))
    assert.strictEqual(yield* Effect.flip(Effect.suspend(() => quick)), quick)
    assert.include(Cause.pretty(Cause.fail(quick)), usual.message)
  }))

it("a PersistedQueue knows the mark of a job that is to be kept as failed", () => {
  assert.isTrue(PersistedQueue.isDeadLetterCause(deadLetter(Cause.fail("hopeless"))))
  assert.isFalse(PersistedQueue.isDeadLetterCause(Cause.fail("hopeless")))
})

it.effect("the Redis store opens a queue again for each alias, on the same keys", () =>
  Effect.gen(function*() {
    const commands: Array<string> = []
    const silent = (...args: ReadonlyArray<unknown>) =>
      Effect.andThen(Effect.sync(() => commands.push(args.join(" "))), Effect.never)
    const redis = { send: silent, eval: () => silent } as unknown as Redis.Redis["Service"]
    const store = yield* Effect.provideService(PersistedQueue.makeStoreRedis(), Redis.Redis, redis)
    const sweeps = Effect.fnUntraced(function*(name: string) {
      commands.length = 0
      const options = { name, maxAttempts: 1, retryDelay: () => Effect.never }
      const taker = yield* start(Effect.scoped(store.take(options)))
      yield* TestClock.adjust(1)
      yield* Fiber.interrupt(taker)
      // Only a sweep moves jobs to the failed ones. Its last argument is the time.
      return commands.filter((command) => command.includes("mail:failed")).map((command) => command.replace(/\d+$/, ""))
    })
    const first = yield* sweeps("mail")
    assert.lengthOf(first, 1)
    assert.isEmpty(yield* sweeps("mail"))
    assert.deepStrictEqual(yield* sweeps(aliasOf("mail", 1)), first)
    assert.deepStrictEqual(yield* sweeps(aliasOf("mail", 2)), first)
  }))

it("an Rpc with the default Schema for defects can be made to keep their stacks", () => {
  const tasks = RpcGroup.make(Rpc.make("Task"))
  const encode = (group: typeof tasks) =>
    Schema.encodeSync(Schema.toCodecJson(Rpc.exitSchema(group.requests.get("Task")!)))(
      Effect.runSyncExit(Effect.die(new Error("boom")))
    )
  assert.notInclude(JSON.stringify(encode(tasks)), "services.test.ts")
  assert.include(JSON.stringify(encode(withStacks(tasks))), "services.test.ts")
})
