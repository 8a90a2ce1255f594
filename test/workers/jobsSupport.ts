import { it } from "@effect/vitest"
import { Effect, type Layer, Random, Schema, type Scope } from "effect"
import { Bulkhead, type Policy, Status } from "effect-bulkhead"
import { Jobs } from "effect-bulkhead/workers"
import type { PersistedQueue } from "effect/persistence"
import { TestClock } from "effect/testing"

type Queues = PersistedQueue.PersistedQueueFactory

/** Tests that each have a fresh store, and TestClock. */
export const testIn =
  (store: Layer.Layer<Queues>) => (name: string, body: () => Effect.gen.Return<void, unknown, Queues | Scope.Scope>) =>
    it.effect(name, () => Effect.provide(Effect.scoped(Effect.gen(body)), store))

/** A queue of numbers, with a log of each state such as "7 Running #1". */
export const make = <A, E>(
  bulkhead: Policy.Policy<unknown>,
  run: (job: number) => Effect.Effect<A, E>,
  options?: Partial<Omit<Jobs.Options<Schema.Int, A, E, never>, "schema" | "bulkhead" | "run" | "onState">>
) => {
  const log: Array<string> = []
  return Jobs.make({
    name: "reports",
    schema: Schema.Int,
    bulkhead,
    run,
    onState: (state, job, { attempts }) => Effect.sync(() => log.push(`${job} ${state._tag} #${attempts}`)),
    ...options
  }).pipe(Effect.map((jobs) => ({ ...jobs, log })))
}

export const limitOf = (limit: number, name = "reports") => Bulkhead.make({ name, limit })

/** Lets `millis` pass, from one timer to the next, so that every fiber has run before time moves again. */
export const pass = (millis: number) =>
  TestClock.testClockWith(Effect.fnUntraced(function*(clock) {
    const end = clock.currentTimeMillisUnsafe() + millis
    while (true) {
      for (let turn = 0; turn < 10; turn++) yield* Effect.yieldNow
      const { sleeps, timestamp } = clock.stateUnsafe()
      if (timestamp === end) return
      yield* clock.setTime(Math.min(sleeps[0]?.[0] ?? end, end))
    }
  }))

export const problems = Effect.map(Status.snapshot, ({ compartments }) => compartments.flatMap((c) => c.problems))

/** The waits of a job that a full key or partition refuses are then the middle of their range. */
export const unscattered = Effect.provideService(Random.Random, { nextDoubleUnsafe: () => 0.5, nextIntUnsafe: () => 0 })
