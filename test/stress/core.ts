import { Cause, Effect, Exit, Fiber, Logger, Random, Scheduler, Scope, Stream } from "effect"
import { Bulkhead, CircuitBreaker, Hedge, Policy, Retry, Timeout, Work } from "effect-bulkhead"
import { ok } from "node:assert"
import { describeExit, heapUsed } from "../support.ts"
import { type Dice, diceOf } from "./dice.ts"

const CALLERS = 200
const CALLS_PER_WORLD = 5000

/** Counts the work that really runs behind one bulkhead. */
interface Meter {
  running: number
  /** The limit or, after a shrink, what was still held. */
  ceiling: number
  overshoots: number
}

const makeWork = ({ int, pick }: Dice, meter: Meter, weight: number): Effect.Effect<unknown, unknown> => {
  const begin = () => {
    if ((meter.running += weight) > meter.ceiling) meter.overshoots++
  }
  const end = () => void (meter.running -= weight)
  const metered = (body: Effect.Effect<unknown, unknown>) =>
    Effect.acquireUseRelease(Effect.sync(begin), () => body, () => Effect.sync(end))
  const slow = int(1, 50) === 1
  const pause = slow ? Effect.sleep(int(1, 6)) : Effect.yieldNow
  return pick<() => Effect.Effect<unknown, unknown>>([
    () => metered(Effect.void),
    () => metered(pause),
    () => metered(Effect.andThen(pause, int(1, 9) === 1 ? Effect.die("bug") : Effect.fail("down"))),
    () => metered(Effect.uninterruptible(pause)),
    () => metered(Effect.ensuring(pause, pause)),
    () => Effect.forkChild(Effect.uninterruptible(metered(pause)), { startImmediately: true }),
    () => Work.promise(() => (begin(), Promise.resolve().then(end))),
    () =>
      Work.promise(() => (begin(), new Promise((done) => slow ? setTimeout(done, 5) : setImmediate(done)).then(end)))
  ])()
}

const makeCompartment = Effect.fnUntraced(function*(dice: Dice, name: string) {
  const { int, pick } = dice
  const limit = int(4, 40)
  const shared = int(0, 1) === 1
  const bulkhead = yield* Bulkhead.make<string, "a" | "b">({
    name,
    limit,
    queue: { size: pick([0, 50, 500, 500]), maxWait: pick([5, 50, 500]) },
    drain: int(0, 3),
    ...shared && { partitions: { a: { reserved: 2 }, b: { max: 6 } }, perKey: { limit: 8, queue: 40 } }
  })
  const timeout = () => Timeout.make(pick([2, 4, 100]), { abandon: int(0, 1) === 1 })
  const breaker = () =>
    CircuitBreaker.make({ name, openFor: 1, failureRate: 0.4, ...int(0, 1) && { slowCall: { duration: 5, rate: 1 } } })
  const some = (makers: Array<Effect.Effect<Policy.Policy<unknown>, never, Scope.Scope>>) =>
    Effect.flatMap(Random.shuffle(makers), (all) => Effect.all(all.slice(0, int(0, all.length))))
  // Retries and hedges stay outside: inside, several attempts would rightly run on one permit.
  const inner = Policy.pipeline(...yield* some([timeout(), breaker()]))
  const outer = Policy.pipeline(
    ...yield* some([
      timeout(),
      breaker(),
      Retry.make({ baseDelay: 1, idempotent: true }),
      Hedge.make({ delay: 1 })
    ])
  )
  const meter: Meter = { running: 0, ceiling: limit, overshoots: 0 }

  const call = (before?: Effect.Effect<unknown, unknown>) => {
    const weight = shared ? pick([1, 1, 1, 3]) : 1
    const entrance = !shared ? bulkhead : bulkhead.with({
      weight,
      partition: pick(["a", "b", undefined]),
      key: pick([int(1, 4), int(1, 1e9), undefined]),
      priority: pick(["high", "normal", "low"])
    })
    const own = inner(makeWork(dice, meter, weight))
    const work = before === undefined ? own : Effect.andThen(before, own)
    // A scoped permit covers its Scope, so its children need a fiber to end with.
    const contained = () => Effect.acquireUseRelease(Effect.forkChild(work), Fiber.join, Fiber.interrupt)
    const way = int(1, 10)
    return outer(
      way === 1
        ? Effect.scoped(Effect.andThen(entrance.scoped, contained()))
        : way === 2
        ? Stream.runDrain(entrance.stream(Stream.fromEffect(contained())))
        : entrance(work)
    )
  }

  const resize = Effect.flatMap(bulkhead.stats, ({ active }) => {
    const limit = int(1, 20) === 1 ? 0 : int(1, 40)
    meter.ceiling = Math.max(limit, active)
    return bulkhead.resize(limit)
  }).pipe(Effect.provideService(Scheduler.PreventSchedulerYield, true))
  return { bulkhead, meter, call, resize }
})

/** Fresh policies, a few thousand calls with interruptions and resizes, and sometimes a shutdown in their midst. */
const world = Effect.fnUntraced(function*(dice: Dice, results: Map<string, number>) {
  const { int, pick } = dice
  const scope = yield* Scope.make()
  const compartments = yield* Scope.provide(
    Effect.forEach(["a", "b", "c"], (name) => makeCompartment(dice, name)),
    scope
  )
  const shutDownAt = int(1, 3) === 1 ? int(1, CALLS_PER_WORLD / 10) : -1
  let left = CALLS_PER_WORLD
  const caller = Effect.gen(function*() {
    while (left > 0) {
      if (--left === shutDownAt) yield* Effect.forkChild(Scope.close(scope, Exit.void), { uninterruptible: true })
      if (int(1, 200) === 1) yield* pick(compartments).resize
      const call = pick(compartments).call(int(1, 10) === 1 ? pick(compartments).call() : undefined)
      const stepped = int(1, 10) === 1 ? Effect.provideService(call, Scheduler.MaxOpsBeforeYield, int(3, 64)) : call
      const fiber = yield* Effect.forkChild(stepped, { startImmediately: true })
      if (int(1, 8) === 1) {
        yield* Effect.andThen(Effect.repeat(Effect.yieldNow, { times: int(0, 3) }), Fiber.interrupt(fiber))
      }
      const exit = yield* Fiber.await(fiber)
      const result = describeExit(exit)
      ok(result !== "died" || (Exit.isFailure(exit) && Cause.squash(exit.cause) === "bug"), `A defect: ${String(exit)}`)
      results.set(result, (results.get(result) ?? 0) + 1)
      // A caller that is refused comes back a turn later, or refusals would be nearly all of the calls.
      if (result !== "ok") yield* Effect.yieldNow
    }
  })
  yield* Effect.replicateEffect(caller, CALLERS, { concurrency: "unbounded", discard: true })
  for (const { bulkhead, meter } of compartments) {
    const stats = yield* Effect.repeat(Effect.delay(bulkhead.stats, 1), {
      until: ({ active }) => active === 0,
      times: 5000
    })
    const ended = stats.succeeded + stats.failed + stats.timedOut + stats.interrupted + stats.refusedInside
    ok(meter.overshoots === 0, `True concurrency passed the limit ${meter.overshoots} times`)
    ok(stats.active + stats.queued + stats.abandoned + stats.keys === 0, `Something leaked: ${JSON.stringify(stats)}`)
    ok(meter.running === 0, "Every permit came back while work was still running")
    ok(ended === stats.admitted, `Not every admitted call has one outcome: ${JSON.stringify(stats)}`)
  }
  yield* Scope.close(scope, Exit.void)
})

/** The seed fixes the dice. The real clock still orders the events, so two runs differ. */
export const stressCore = Effect.fnUntraced(
  function*(options: { readonly calls: number; readonly seed: number }) {
    const roll = diceOf(yield* Random.Random)
    const results = new Map<string, number>()
    const worlds = Math.ceil(options.calls / CALLS_PER_WORLD)
    let warm = 0
    for (let done = 1; done <= worlds; done++) {
      yield* Effect.timeoutOrElse(world(roll, results), {
        duration: "30 seconds",
        orElse: () => Effect.die(new Error("A caller never settled"))
      })
      if (done === Math.ceil(worlds / 4)) warm = heapUsed()
      if (done % 100 === 0) console.log(`${done * CALLS_PER_WORLD} calls`)
    }
    const growth = heapUsed() - warm
    ok(growth < 8e6, `The heap grew by ${growth} bytes`)
    return { results: Object.fromEntries(results), heapGrowth: growth }
  },
  (effect, { seed }) => effect.pipe(Random.withSeed(seed), Effect.provide(Logger.layer([])))
)
