import { assert } from "@effect/vitest"
import { Effect, Random } from "effect"
import { Bulkhead, Execution } from "effect-bulkhead"
import { Jobs } from "effect-bulkhead/workers"
import { limitOf, make, pass, testIn } from "../workers/jobsSupport.ts"
import { all, callEach, makeBreaker, repeated } from "./support.ts"

testIn(Jobs.layerMemory)(
  "a job whose key's circuit is open waits for it, spends no attempt, and delays no other",
  function*() {
    const breaker = yield* makeBreaker()
    yield* callEach(breaker, repeated(20, 1), all)
    const runs: Array<number> = []
    const run = (key: number) =>
      Effect.andThen(Effect.sync(() => runs.push(key)), Execution.with({ key })(breaker(Effect.void)))
    const jobs = yield* make(yield* limitOf(1), run, { maxAttempts: 1 })
    yield* Effect.forEach([1, 2], (job) => jobs.offer(job))
    yield* pass(29_000)
    assert.deepStrictEqual(runs, [1, 2])
    yield* pass(2000)
    assert.deepStrictEqual(runs, [1, 2, 1])
    assert.includeMembers(jobs.log, ["1 Succeeded #1", "2 Succeeded #1"])
  }
)

testIn(Jobs.layerMemory)("a backlog of jobs for a dead key does not hold up a healthy key's job", function*() {
  const breaker = yield* makeBreaker()
  yield* callEach(breaker, repeated(20, 1), all)
  const jobs = yield* make(yield* limitOf(4), (key) => Execution.with({ key })(breaker(Effect.void)))
  yield* Effect.forEach([...repeated(1100, 1), 2], (job) => jobs.offer(job))
  for (let turn = 0; turn < 2000 && !jobs.log.includes("2 Succeeded #1"); turn++) yield* pass(1)
  assert.include(jobs.log, "2 Succeeded #1")
})

testIn(Jobs.layerMemory)("a backlog of jobs for a full key holds up no other, and is worked off in time", function*() {
  const hosts = yield* Bulkhead.make({ name: "hosts", limit: 100, perKey: { limit: 4 } })
  const deliver = (key: number) => hosts.with({ key })(Effect.sleep(100))
  const jobs = yield* Random.withSeed(make(yield* limitOf(100), deliver, { maxAttempts: 1 }), 1)
  yield* Effect.forEach([...repeated(100, 1), 2], (job) => jobs.offer(job))
  for (let turn = 0; turn < 50 && !jobs.log.includes("2 Succeeded #1"); turn++) yield* pass(20)
  assert.include(jobs.log, "2 Succeeded #1")
  // Four at a time, they need 2.5 seconds.
  yield* pass(20_000)
  assert.strictEqual((yield* jobs.stats).succeeded, 101)
})
