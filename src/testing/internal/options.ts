import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Random from "effect/Random"
import * as Schema from "effect/Schema"
import * as F from "../../internal/options/fields.ts"
import { parseMillis, parseNumber, parseRate } from "../../internal/options/parse.ts"
import { formatMillis } from "../../internal/runtime/clock.ts"

export const numberFrom = (min: number, max: number): F.Field<number> =>
  F.field(`a number from ${min} to ${max.toLocaleString("en-US")}`, (input) => {
    const value = parseNumber(input)
    return value !== undefined && value >= min && value <= max ? value : undefined
  })

export const share: F.Field<number> = F.field(`a rate from 0 to 1, such as 0.5 or "50%"`, (input) => {
  const value = parseRate(input)
  return value !== undefined && value >= 0 && value <= 1 ? value : undefined
})

/** The shape of a `Latency`, whose own module is built on this one. */
type Sampler = { readonly sample: (random: () => number) => number }

export const latency: F.Field<Sampler> = F.field(
  `a duration of zero or more, such as "50 millis", or a Latency`,
  (input) => {
    if (Predicate.hasProperty(input, "sample") && typeof input.sample === "function") return input as Sampler
    const millis = parseMillis(input)
    return millis !== undefined && millis >= 0 ? { sample: () => millis } : undefined
  }
)

export const seed: F.Field<number | string> = F.field(
  "a number or some text",
  (input) => typeof input === "string" || Number.isFinite(input) ? input as number | string : undefined
)

/** Steps in time, which have to be listed in order. */
export const changes = <A extends { readonly at: number }>(
  step: F.Field<A, unknown>
): F.Field<ReadonlyArray<A>, unknown> =>
  Schema.Array(step).check(Schema.makeFilter((steps: ReadonlyArray<A>) => {
    const index = steps.findIndex(({ at }, i) => i > 0 && at <= steps[i - 1].at)
    return index < 0 ? undefined : { path: [index, "at"], issue: "expected a time after the change before it" }
  }))

/** A change after the end never happens, so the run would not be the scenario that it seems to be. */
export const tooLate = (at: number, duration: number): string =>
  `expected a time within the ${formatMillis(duration)} simulated, got ${formatMillis(at)}`

/** Each purpose has a stream of its own, so that changing one part of a scenario leaves the others' draws alone. */
export const randomFor = (seed: number | string, purpose: string): Random.Random =>
  Effect.runSync(Random.withSeed(Random.Random, `${seed}/${purpose}`))

export const drawsFor = (seed: number | string, purpose: string): () => number => {
  const random = randomFor(seed, purpose)
  return () => random.nextDoubleUnsafe()
}
