import { assert, it } from "@effect/vitest"
import { Effect, type Fiber, Latch, Random, Stream } from "effect"
import { type Bulkhead, Control, Dependency, type Policy } from "effect-bulkhead"
import { FleetBulkhead, FleetStore } from "effect-bulkhead/fleet"
import { TestClock } from "effect/testing"
import { observed, start, stateOf } from "../support.ts"

// The model knows only which limit is in force, and which work is really running. The test decides when each call ends.

const CHANGES = 1000

const bulkhead = {
  limit: 4,
  queue: { size: 8, maxWait: "Infinity" },
  partitions: { a: { reserved: 1 }, b: {} }
} as const

const others = { timeout: 300, breaker: {}, retry: { baseDelay: 10 }, idempotent: true, drain: 0 } as const

class Local extends Dependency.Service<Local>()("api", { ...others, bulkhead }) {}

class Shared extends Dependency.Service<Shared>()("api", {
  ...others,
  fleet: FleetBulkhead.make({ name: "api", limit: bulkhead.limit, queue: bulkhead.queue })
}) {}

type Key = "bulkhead" | "fleet"

interface Subject {
  readonly with: (options: {}) => Policy.Policy<unknown, never, never, unknown>
  readonly update: (changes: never) => Effect.Effect<void, Control.ChangeError>
  readonly stats: Effect.Effect<Bulkhead.Stats>
}

const int = (min: number, max: number) => Random.nextIntBetween(min, max)
const oneOf = <const A>(...choices: ReadonlyArray<A>) => Effect.map(int(0, choices.length - 1), (i) => choices[i])

/** Some of these break a rule, by themselves or with what is in force. */
const randomChange = Effect.fnUntraced(function*(key: Key, isUpdate: boolean) {
  const limit = yield* oneOf(undefined, undefined, yield* int(0, 8), yield* int(1, 8), -1)
  const queue = { size: yield* int(0, 12), maxWait: yield* oneOf(0, 150, Infinity, Infinity) }
  const partitions = { [yield* oneOf("a", "b")]: { reserved: yield* int(0, 1), max: yield* int(1, 6) } }
  const own = key === "fleet" ? yield* oneOf({}, { queue }, { lease: yield* oneOf("5s", "1h") }) : yield* oneOf<object>(
    {},
    { queue },
    { perKey: { limit: yield* int(1, 4), queue: yield* int(0, 4) } },
    // A control that rests on one that expires is set aside, which the model does not follow.
    isUpdate ? { partitions } : {}
  )
  const rest = yield* oneOf(
    {},
    { timeout: yield* oneOf(100, 1000, Infinity) },
    { retry: { times: yield* int(0, 2) } },
    { breaker: { forcedOpen: (yield* int(0, 9)) === 0, window: { calls: yield* int(10, 50) } } }
  )
  return { limit, changes: { ...rest, [key]: { ...own, limit } } }
})

const run = Effect.fnUntraced(function*(key: Key, api: Subject) {
  const running = new Set<Latch.Latch>()
  const callers: Array<Fiber.Fiber<unknown, unknown>> = []
  /** For each call that only the limit can hold back: whether it is waiting. */
  let uncapped: Array<() => boolean> = []
  const counts = { accepted: 0, refused: 0, started: 0, waited: 0, overLimit: 0 }
  let now = 0
  let limits = { updated: bulkhead.limit as number, control: 0, controlUntil: -1 }
  const limitInForce = () => now < limits.controlUntil ? limits.control : limits.updated
  // Work that ignores interruption would turn a failed assertion into a hang.
  let isOver = false
  yield* Effect.addFinalizer(() =>
    Effect.sync(() => {
      isOver = true
      for (const latch of running) latch.openUnsafe()
    })
  )
  const clock = yield* Effect.clockWith(Effect.succeed)

  const work = (ignoresInterruption: boolean) =>
    Effect.suspend(() => {
      const latch = Latch.makeUnsafe(isOver)
      now = clock.currentTimeMillisUnsafe()
      running.add(latch)
      counts.started++
      if (running.size > limitInForce()) counts.overLimit++
      const end = () => running.delete(latch)
      return ignoresInterruption
        ? Effect.uninterruptible(Effect.ensuring(latch.await, Effect.sync(end)))
        : Effect.ensuring(latch.await, Effect.sync(end))
    })

  const call = Effect.gen(function*() {
    const claim = key === "fleet" ? {} : {
      partition: yield* oneOf(undefined, "a", "b"),
      key: yield* oneOf(undefined, "x", "y"),
      priority: yield* oneOf("normal", "high", "low")
    }
    let hasStarted = false
    const policy = api.with(claim) as Policy.Policy<unknown>
    const effect = Effect.andThen(Effect.sync(() => hasStarted = true), work((yield* int(0, 3)) === 0))
    const caller = yield* start(yield* oneOf(policy(effect), Stream.runDrain(policy.stream(Stream.fromEffect(effect)))))
    callers.push(caller)
    if (claim.partition === undefined && claim.key === undefined) {
      uncapped.push(() => !hasStarted && stateOf(caller) === "pending")
    }
  })

  const pass = (millis: number) => Effect.map(TestClock.adjust(millis), () => now = clock.currentTimeMillisUnsafe())

  const change = Effect.gen(function*() {
    const how = yield* oneOf("update", "update", "update", "set", "set", "clear")
    const { changes, limit } = yield* randomChange(key, how === "update")
    // An odd time, so that no other timer is due with the expiry.
    const expiresIn = yield* oneOf(50.5, 500.5, Infinity)
    const before = limits
    // Waiters start inside the change, so the model goes first.
    if (how === "clear") limits = { ...limits, controlUntil: -1 }
    else if (limit !== undefined && how === "update") limits = { ...limits, updated: limit }
    else if (limit !== undefined) limits = { ...limits, control: limit, controlUntil: now + expiresIn }
    const result = yield* Effect.result(
      how === "update"
        ? api.update(changes as never)
        : how === "set"
        ? Control.set("api", changes, { expiresIn })
        : Control.clear("api")
    )
    if (result._tag === "Failure") limits = before
    counts[result._tag === "Failure" ? "refused" : "accepted"]++
  })

  while (counts.accepted < CHANGES) {
    const step = yield* int(0, 99)
    if (step < 30) yield* change
    else if (step < 70) yield* call
    else if (step < 90) (yield* oneOf(...running))?.openUnsafe()
    else if (step < 94) (yield* oneOf(...callers.slice(-10)))?.interruptUnsafe()
    yield* pass(step < 94 ? 0 : yield* int(1, 300))
    const stats = yield* api.stats
    assert.strictEqual(counts.overLimit, 0, "work started over the limit in force")
    assert.strictEqual(stats.active, running.size, "permits held, and work that runs")
    assert.strictEqual(stats.limit, limitInForce())
    if (stats.queued > 0) counts.waited++
    uncapped = uncapped.filter((isWaiting) => isWaiting())
    const mayBeReserved = key === "fleet" ? 0 : 2
    if (uncapped.length > 0) {
      assert.isAtLeast(stats.active + mayBeReserved, stats.limit, "a call waits beside a free permit")
    }
  }

  yield* Control.clear("api")
  limits = { ...limits, updated: 8, controlUntil: -1 }
  yield* api.update({ [key]: { limit: 8 } } as never)
  for (let round = 0; round < 50; round++) {
    for (const latch of running) latch.openUnsafe()
    yield* pass(10)
  }
  assert.deepStrictEqual(callers.map(stateOf).filter((state) => state === "pending" || state === "died"), [])
  assert.include(yield* api.stats, { active: 0, queued: 0 })
  assert.isAbove(Math.min(counts.refused, counts.started, counts.waited), 100, JSON.stringify(counts))
}, Effect.scoped)

const seed = Number(process.env.SEED ?? 14)

it.effect("1,000 random changes to a loaded bulkhead lose no permit, strand no waiter and admit nothing over the limit", () =>
  observed(() =>
    Local.use((api) => run("bulkhead", { ...api, stats: api.bulkhead.stats })).pipe(
      Effect.provide(Local.layer),
      Random.withSeed(seed)
    )
  ))

it.effect("and nor do as many to a fleet bulkhead", () =>
  observed(() =>
    Shared.use((api) => run("fleet", { ...api, stats: api.fleet.stats })).pipe(
      Effect.provide(Shared.layer),
      Effect.provide(FleetStore.layerMemory),
      Random.withSeed(seed)
    )
  ))
