// A plain counter would behave the same, so these tests reach for the bulkhead's own Semaphore and Queue.
import { assert, it } from "@effect/vitest"
import { Effect } from "effect"
import { Bulkhead } from "effect-bulkhead"
import * as Queue from "effect/Queue"
import * as Semaphore from "effect/Semaphore"
import { vi } from "vitest"
import { resultOf, start, stateOf } from "../support.ts"

const made = vi.hoisted(() => ({
  semaphores: [] as Array<Semaphore.Semaphore>,
  queues: [] as Array<Queue.Queue<true>>
}))

vi.mock("effect/Semaphore", async (original) => {
  const real = await original<typeof Semaphore>()
  return {
    ...real,
    makeUnsafe: (permits: number) => made.semaphores[made.semaphores.push(real.makeUnsafe(permits)) - 1]
  }
})

vi.mock("effect/Queue", async (original) => {
  const real = await original<typeof Queue>()
  const keep = (queue: Queue.Queue<true>) => made.queues[made.queues.push(queue) - 1]
  return { ...real, dropping: (size: number) => Effect.map(real.dropping<true>(size), keep) }
})

it.effect.each([{}, { key: "tenant" }])(
  "a call starts only if the Semaphore has a permit for it: %j",
  (claim) =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: 2 })
      const call = bulkhead.with(claim)(Effect.void)
      const semaphore = made.semaphores.at(-1)!
      yield* Semaphore.take(semaphore, 2)
      assert.strictEqual(yield* resultOf(call), "Full")
      yield* Semaphore.release(semaphore, 2)
      yield* bulkhead.resize(2)
      assert.strictEqual(yield* resultOf(call), "ok")
    })
)

it.effect("a call waits only if the Queue has room for it", () =>
  Effect.gen(function*() {
    const bulkhead = yield* Bulkhead.make({ name: "db", limit: 1, queue: { size: 2, maxWait: "1 second" } })
    const queue = made.queues.at(-1)!
    yield* start(bulkhead(Effect.never))
    yield* Queue.offerAll(queue, [true, true])
    assert.strictEqual(stateOf(yield* start(bulkhead(Effect.void))), "Full")
    yield* Queue.take(queue)
    assert.strictEqual(stateOf(yield* start(bulkhead(Effect.void))), "pending")
  }))
