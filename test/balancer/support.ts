import { Data, Effect, Random } from "effect"
import { Status } from "effect-bulkhead"
import { TestClock } from "effect/testing"
import { observed } from "../support.ts"

export const two = { a: "a", b: "b" }
export const three = { ...two, c: "c" }

export class Down extends Data.TaggedError("Down") {}

export class Busy extends Data.TaggedError("Busy")<{ readonly retryAfter?: number }> {}

export const classify = (error: unknown) => error instanceof Busy ? "throttled" as const : undefined

/** A test with its own status, and with seeded draws. */
export const seeded = <A, E, R>(test: Effect.Effect<A, E, R>) => Random.withSeed(observed(() => test), "balancer")

/** Members that note each call. One with no entry in `does` answers with its name. */
export const upstreams = (does: Record<string, Effect.Effect<string, Down | Busy>> = {}) => {
  const calls: Array<string> = []
  return {
    does,
    calls,
    count: (name: string) => calls.filter((called) => called === name).length,
    call: (name: string): Effect.Effect<string, Down | Busy> => {
      calls.push(name)
      return does[name] ?? Effect.succeed(name)
    }
  }
}

/** Makes `count` calls one after another, `millis` apart, whatever their results. */
export const paced = <A, E, R>(count: number, millis: number, call: Effect.Effect<A, E, R>) =>
  Effect.replicateEffect(
    Effect.tap(Effect.exit(call), () => millis > 0 ? TestClock.adjust(millis) : Effect.void),
    count
  )

export const statusOf = (name: string) =>
  Effect.map(Status.snapshot, ({ compartments }) => compartments.find((compartment) => compartment.name === name))

export const stateOfMember = (name: string) => Effect.map(statusOf(name), (status) => status?.member?.state)
