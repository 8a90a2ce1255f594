import { assert, it } from "@effect/vitest"
import { Effect, Fiber, Random, References, Stream } from "effect"
import { Balancer, Status, Work } from "effect-bulkhead"
import { TestClock } from "effect/testing"
import { observed, stateOf } from "../support.ts"
import { Busy, classify, Down } from "./support.ts"

const NAMES = ["a", "b", "c", "d"]
const LIMIT = 2

it.effect.each([1, 2, 3, 4])(
  "under faults, interruptions and changing members, limits hold, no write runs twice and nothing is left (seed %i)",
  (seed) =>
    observed(() =>
      Effect.gen(function*() {
        const replicas = yield* Balancer.make({
          name: "db",
          members: { a: "a", b: "b" },
          pick: seed % 2 === 0 ? "in-order" : "least-loaded",
          each: {
            timeout: 40,
            bulkhead: { limit: LIMIT, queue: { size: 2, maxWait: 60 } },
            rateLimit: { limit: 8, window: 100, queue: { size: 2, maxWait: 30 } },
            breaker: { minimumCalls: 6, openFor: 100 }
          },
          retry: { times: 2, baseDelay: 5 },
          hedge: { delay: 15 },
          deadline: 150,
          classify
        })
        const running = new Map<string, number>()
        const writes: Array<number> = []
        let peak = 0
        const work = (id: number, idempotent: boolean) =>
          Effect.fnUntraced(function*(name: string) {
            const [fate, millis] = [yield* Random.next, yield* Random.nextIntBetween(0, 50)]
            if (fate < 0.1) return yield* new Busy({ retryAfter: 20 })
            const sleep = Effect.runPromiseWith(yield* Effect.context<never>())
            yield* Work.promise(async () => {
              if (!idempotent) writes.push(id)
              peak = Math.max(peak, running.set(name, (running.get(name) ?? 0) + 1).get(name)!)
              await sleep(Effect.sleep(millis))
              running.set(name, running.get(name)! - 1)
            })
            if (fate < 0.3) return yield* new Down()
          })

        const callers: Array<Fiber.Fiber<unknown, unknown>> = []
        for (let id = 0; id < 150; id++) {
          const idempotent = yield* Random.nextBoolean
          const { run, stream } = replicas.with({ idempotent, key: id % 3 })
          const attempt = work(id, idempotent)
          const call = id % 4 === 0 ? Stream.runDrain(stream((name) => Stream.fromEffect(attempt(name)))) : run(attempt)
          // Fibers that yield often are interrupted between any two steps.
          const yielding = Effect.provideService(call, References.MaxOpsBeforeYield, 3 + id % 17)
          callers.push(yield* Effect.forkChild(yielding, { startImmediately: true }))
          if (id % 5 === 0) yield* Effect.forkChild(Fiber.interrupt(callers.at(-1 - id % 3) ?? callers[0]))
          if (id % 11 === 0) {
            const names = (yield* Random.shuffle(NAMES)).slice(id % 4)
            yield* replicas.setMembers(Object.fromEntries(names.map((name) => [name, name])))
          }
          yield* TestClock.adjust(yield* Random.nextIntBetween(0, 8))
        }
        yield* replicas.setMembers({})
        yield* Effect.repeat(TestClock.adjust(10), { times: 100 })

        const results = callers.map(stateOf)
        assert.notInclude(results, "died")
        assert.notInclude(results, "pending")
        assert.include(results, "ok")
        assert.strictEqual(peak, LIMIT)
        assert.strictEqual(new Set(writes).size, writes.length)
        // A removed member closes only when its count of calls is back at zero. It looks at its circuits each second.
        yield* TestClock.adjust("1 second")
        assert.deepStrictEqual((yield* Status.snapshot).compartments.map(({ name }) => name), ["db"])
      })
    ).pipe(Random.withSeed(seed))
)
