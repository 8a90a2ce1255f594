import * as cockatiel from "cockatiel"
import { Context, Effect, Fiber, Layer, Schedule, Scope, Semaphore } from "effect"
import { Bulkhead, CircuitBreaker, Dependency, Retry, Timeout, Work } from "effect-bulkhead"
import { dependency } from "effect-bulkhead/promise"
import { CircuitBreaker as EffectBreaker } from "effect/persistence"
import Opossum from "opossum"
import { effectTrial, type Load, promiseTrial } from "../harness/callers.ts"
import type { Case, Trial } from "../harness/suite.ts"

const LIMIT = 8
const queue = { size: 100_000, maxWait: "1 minute" } as const

type Task = (signal: AbortSignal) => Promise<unknown>
const microtask = () => Promise.resolve(1)
const loopTurn: Task = () => new Promise((resolve) => setImmediate(resolve))
const withSignal: Task = (signal) => Promise.resolve(signal.aborted)

class Provider extends Dependency.Service<Provider>()("provider", {
  timeout: "2 seconds",
  bulkhead: { limit: LIMIT, queue },
  breaker: {},
  retry: { times: 2 }
}) {}

const effectBreaker = Effect.flatMap(
  Layer.build(EffectBreaker.layerStoreMemory()),
  (store) =>
    Effect.provide(
      EffectBreaker.make({ tripPolicy: EffectBreaker.rate({ size: 100 }), openDuration: "30 seconds" }),
      store
    )
)

const effectParts = Effect.gen(function*() {
  const semaphore = yield* Semaphore.make(LIMIT)
  const breaker = yield* effectBreaker
  const timeout = Effect.timeout("2 seconds")
  const schedule = Schedule.exponential("100 millis").pipe(Schedule.jittered, Schedule.upTo({ times: 2 }))
  return (work: Effect.Effect<unknown>) =>
    Effect.retry(breaker.execute(semaphore.withPermit(timeout(work)), { key: "provider" }), schedule)
})

const cockatielBreaker = () =>
  cockatiel.circuitBreaker(cockatiel.handleAll, {
    halfOpenAfter: 30_000,
    breaker: new cockatiel.CountBreaker({ threshold: 0.5, size: 100 })
  })

const cockatielPipeline = () =>
  cockatiel.wrap(
    cockatiel.retry(cockatiel.handleAll, { maxAttempts: 2, backoff: new cockatiel.ExponentialBackoff() }),
    cockatielBreaker(),
    cockatiel.bulkhead(LIMIT, queue.size),
    cockatiel.timeout(2000, { strategy: cockatiel.TimeoutStrategy.Aggressive, abortOnReturn: false })
  )

const pipeline = (name: string, load: Load, task: Task): Case => ({
  name: `Retry + breaker + timeout + bulkhead, ${name}`,
  unit: "ns/call",
  contenders: {
    "effect-bulkhead, Dependency": effectTrial(
      load,
      Effect.succeed(() => Work.promise(task).pipe(Provider.protect)),
      Provider.layer
    ),
    "effect-bulkhead, piped by hand": effectTrial(
      load,
      Effect.gen(function*() {
        const timeout = yield* Timeout.make("2 seconds")
        const bulkhead = yield* Bulkhead.make({ name: "provider", limit: LIMIT, queue })
        const breaker = yield* CircuitBreaker.make({ name: "provider" })
        const retry = yield* Retry.make({ idempotent: false, times: 2 })
        return () => Work.promise(task).pipe(timeout, bulkhead, breaker, retry)
      })
    ),
    "effect-bulkhead/promise": promiseTrial(load, () => {
      const provider = dependency("provider", Provider.options)
      return () => provider.run(task)
    }),
    "Effect's own parts": effectTrial(load, Effect.map(effectParts, (parts) => () => parts(Effect.promise(task)))),
    "cockatiel": promiseTrial(load, () => {
      const policy = cockatielPipeline()
      const work = ({ signal }: cockatiel.IDefaultPolicyContext) => task(signal)
      return () => policy.execute(work)
    }),
    // With no queue, it would refuse most of the calls of many callers. It makes no signal for a call.
    ...load.callers > LIMIT || task === withSignal ? {} : {
      "opossum (no queue, no retry)": promiseTrial(load, () => {
        const breaker = new Opossum(task as () => Promise<unknown>, { timeout: 2000, capacity: LIMIT })
        return () => breaker.fire()
      })
    }
  }
})

const bulkheadAlone = (load: Load): Case => ({
  name: `Bulkhead alone, ${load.callers.toLocaleString("en-US")} callers on a limit of 8`,
  unit: "ns/call",
  contenders: {
    "effect-bulkhead": effectTrial(
      load,
      Effect.map(
        Bulkhead.make({ name: "db", limit: LIMIT, queue }),
        (bulkhead) => () => bulkhead(Work.promise(microtask))
      )
    ),
    "Semaphore.withPermit": effectTrial(
      load,
      Effect.map(Semaphore.make(LIMIT), (semaphore) => () => semaphore.withPermit(Effect.promise(microtask)))
    ),
    "cockatiel": promiseTrial(load, () => {
      const bulkhead = cockatiel.bulkhead(LIMIT, queue.size)
      return () => bulkhead.execute(microtask)
    })
  }
})

const one: Load = { calls: 50_000, callers: 1 }
const ignore = () => {}

type Around = <E, R>(call: Effect.Effect<unknown, E, R>) => Effect.Effect<unknown, E, R>

const keys = (name: string, length: number) =>
  Array.from({ length }, (_, index) => Context.Service<never, number>(`${name}${index}`))

const services = Layer.mergeAll(Layer.empty, ...keys("service", 200).map((key) => Layer.succeed(key, 0)))
const additions = keys("addition", 8)

let flat: Context.Context<never> | undefined

/** Each call has a context of its own, as a request does. Effect copies a context at its ninth addition. */
const layered: Around = (call) =>
  Effect.updateContext(
    call,
    (context: Context.Context<never>) =>
      additions.reduce(
        (inner, key) => Context.add(inner, key, 0),
        flat ??= Context.makeUnsafe(context.mapUnsafe)
      ) as never
  )

const traced: Around = (call) => Effect.withSpan(call, "request", { captureStackTrace: false })

/** A lone promise needs no fiber and no context of its own, and any other work needs both. */
const inProgram = (name: string, around: Around, layer: Layer.Layer<never> = Layer.empty): Array<Case> =>
  [false, true].map((isMapped) => {
    const load = { calls: 20_000, callers: 1 }
    const work = (promise: typeof Work.promise): Effect.Effect<unknown> =>
      isMapped ? Effect.map(promise(microtask), String) : promise(microtask)
    return {
      name: `Retry + breaker + timeout + bulkhead, ${name}, ${isMapped ? "a promise and a map" : "a lone promise"}`,
      unit: "ns/call",
      contenders: {
        "effect-bulkhead": effectTrial<never, Provider>(
          load,
          Effect.succeed(() => around(Provider.protect(work(Work.promise)))),
          Layer.merge(Provider.layer, layer)
        ),
        "Effect's own parts": effectTrial(
          load,
          Effect.map(effectParts, (parts) => () => around(parts(work(Effect.promise)))),
          layer
        ),
        "no policy": effectTrial(load, Effect.succeed(() => around(work(Effect.promise))), layer)
      }
    }
  })

const withOptions: Case = {
  name: "Retry + breaker + timeout + bulkhead, one caller, options for each call",
  unit: "ns/call",
  contenders: {
    "effect-bulkhead, a priority": effectTrial(
      one,
      Effect.succeed(() => Work.promise(microtask).pipe(Provider.with({ priority: "normal" }))),
      Provider.layer
    ),
    "effect-bulkhead/promise, a signal": promiseTrial(one, () => {
      const provider = dependency("provider", Provider.options)
      const { signal } = new AbortController()
      return () => provider.run(microtask, { signal })
    }),
    "cockatiel, a signal": promiseTrial(one, () => {
      const policy = cockatielPipeline()
      const { signal } = new AbortController()
      return () => policy.execute(microtask, signal)
    })
  }
}

const rejection: Case = {
  name: "Rejection",
  unit: "ns/call",
  contenders: {
    "effect-bulkhead": effectTrial(
      one,
      Effect.gen(function*() {
        const bulkhead = yield* Bulkhead.make({ name: "db", limit: 1 })
        yield* Effect.forkScoped(bulkhead(Effect.never), { startImmediately: true })
        return () => Effect.flip(bulkhead(Work.promise(microtask)))
      })
    ),
    "cockatiel": promiseTrial(one, () => {
      const bulkhead = cockatiel.bulkhead(1)
      void bulkhead.execute(() => new Promise(ignore))
      return () => bulkhead.execute(microtask).catch(ignore)
    }),
    "opossum": promiseTrial(one, () => {
      const breaker = new Opossum(() => new Promise(ignore), { timeout: false, capacity: 1, volumeThreshold: Infinity })
      void breaker.fire()
      return () => breaker.fire().catch(ignore)
    })
  }
}

const closedBreaker: Case = {
  name: "Closed breaker",
  unit: "ns/call",
  contenders: {
    "effect-bulkhead": effectTrial(
      one,
      Effect.map(CircuitBreaker.make({ name: "db" }), (breaker) => () => breaker(Effect.promise(microtask)))
    ),
    "Effect's CircuitBreaker": effectTrial(
      one,
      Effect.map(effectBreaker, (breaker) => () => breaker.execute(Effect.promise(microtask), { key: "db" }))
    ),
    "cockatiel": promiseTrial(one, () => {
      const breaker = cockatielBreaker()
      return () => breaker.execute(microtask)
    }),
    "opossum": promiseTrial(one, () => {
      const breaker = new Opossum(microtask, { timeout: false })
      return () => breaker.fire()
    }),
    "the work alone, in Effect": effectTrial(one, Effect.succeed(() => Effect.promise(microtask)))
  }
}

type Guard = (work: Effect.Effect<void>) => Effect.Effect<void, unknown>

const bytesPerWaiter = (makeFull: Effect.Effect<Guard, never, Scope.Scope>) => async (): Promise<Trial> => {
  const guard = await Effect.runPromise(Scope.provide(makeFull, Scope.makeUnsafe()))
  const heap = () => {
    gc!()
    return process.memoryUsage().heapUsed
  }
  return {
    measure: async () => {
      const before = heap()
      const fibers = Array.from({ length: 20_000 }, () => Effect.runFork(guard(Effect.void)))
      const bytes = (heap() - before) / fibers.length
      await Effect.runPromise(Fiber.interruptAll(fibers))
      return bytes
    }
  }
}

const memory: Case = {
  name: "Memory per queued caller, its fiber included",
  unit: "bytes",
  contenders: {
    "effect-bulkhead": bytesPerWaiter(Bulkhead.make({ name: "db", limit: 0, queue })),
    "Semaphore.withPermit": bytesPerWaiter(Effect.map(Semaphore.make(0), (semaphore) => semaphore.withPermits(1)))
  }
}

export const cases: ReadonlyArray<Case> = [
  pipeline("one caller", one, microtask),
  pipeline("1,000 callers on a limit of 8", { calls: 30_000, callers: 1000 }, microtask),
  bulkheadAlone({ calls: 50_000, callers: 1000 }),
  rejection,
  closedBreaker,
  memory,
  pipeline("one caller, work that waits for the event loop", { calls: 20_000, callers: 1 }, loopTurn),
  pipeline("10,000 callers, work that waits for the event loop", { calls: 20_000, callers: 10_000 }, loopTurn),
  bulkheadAlone({ calls: 50_000, callers: 10_000 }),
  pipeline("one caller, work that takes the signal", { calls: 20_000, callers: 1 }, withSignal),
  withOptions,
  ...inProgram("a small context", (call) => call),
  ...inProgram("in a span", traced),
  ...inProgram("200 services under eight additions", layered, services)
]
