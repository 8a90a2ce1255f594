/**
 * A policy that makes a dependency sick on purpose. Put it innermost, so that the other policies see the sickness.
 *
 * @module
 */
import * as Data from "effect/Data"
import * as Deferred from "effect/Deferred"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Random from "effect/Random"
import * as Schema from "effect/Schema"
import { asPolicy, type Wrap } from "../internal/extension/calls.ts"
import { check } from "../internal/options/check.ts"
import * as F from "../internal/options/fields.ts"
import type { AnyFiber } from "../internal/runtime/clock.ts"
import type { Policy } from "../Policy.ts"
import * as O from "./internal/options.ts"
import { CurrentRun } from "./internal/Run.ts"
import type * as Latency from "./Latency.ts"

/** An injected failure. */
export class ChaosError extends Data.TaggedError("ChaosError")<{ readonly message: string }> {}

/** Each `rate` is a share of all calls, from 0 to 1. `failure` and `hang` add up to 1 at most. */
export interface Faults {
  /** Waits before the work starts, and before an injected failure. */
  readonly latency?: { readonly rate: number; readonly duration: Latency.Latency | Duration.Input } | undefined
  /** Fails in place of the work. */
  readonly failure?: { readonly rate: number } | undefined
  /** Waits until it is interrupted. If `disable` or `set` comes first, the work then runs. */
  readonly hang?: { readonly rate: number } | undefined
}

/** The options of `make`. */
export interface Options<E = ChaosError> extends Faults {
  /** Default: `false`. */
  readonly enabled?: boolean | undefined
  /**
   * Default: 1. A simulation uses its own seed instead. One seed gives one sequence of faults, so give each replica its
   * own.
   */
  readonly seed?: number | string | undefined
  /** Makes the error to inject, so that it can be one that your code handles. Default: a `ChaosError`. */
  readonly error?: (() => E) | undefined
}

/** The calls seen while enabled, and what was done to them. */
export interface Stats {
  readonly calls: number
  readonly delayed: number
  readonly failed: number
  readonly hung: number
}

/** A switch affects the calls that start after it. `disable` and `set` also let the calls that hang go on. */
export interface Chaos<E = ChaosError> extends Policy<E> {
  readonly enable: Effect.Effect<void>
  readonly disable: Effect.Effect<void>
  /** Replaces all the faults. It does not enable them. */
  readonly set: (faults: Faults) => Effect.Effect<void>
  readonly stats: Effect.Effect<Stats>
}

const faultFields = {
  latency: Schema.optional(Schema.Struct({ rate: O.share, duration: O.latency })),
  failure: Schema.optional(Schema.Struct({ rate: O.share })),
  hang: Schema.optional(Schema.Struct({ rate: O.share }))
}

const exclusive = Schema.makeFilter(({ failure, hang }: Schema.Struct.Type<typeof faultFields>) =>
  (failure?.rate ?? 0) + (hang?.rate ?? 0) > 1 + 1e-9
    ? { path: ["hang", "rate"], issue: "expected at most 1 together with failure.rate" }
    : undefined
)

const Faults = Schema.Struct(faultFields).check(exclusive)

const Options = Schema.Struct({
  ...faultFields,
  enabled: Schema.optional(F.flag),
  seed: Schema.optional(O.seed),
  error: Schema.optional(F.callback<() => unknown>())
}).check(exclusive)

/**
 * Makes the policy. It does nothing until it is enabled.
 *
 * @example
 * const chaos = yield* Chaos.make({ latency: { rate: 0.2, duration: "3 seconds" } })
 * yield* chaos.enable
 * yield* quote.pipe(chaos, Delivery.protect)
 */
export const make = <E = ChaosError>(options: Options<E> = {}): Effect.Effect<Chaos<NoInfer<E>>> =>
  Effect.map(check("chaos", Options, options), (settings) => {
    const { error = () => new ChaosError({ message: "A failure injected by Chaos" }), seed = 1 } = settings
    const ownRandom = O.randomFor(seed, "chaos")
    const stats = { calls: 0, delayed: 0, failed: 0, hung: 0 }
    let faults: typeof Faults.Type = settings
    let enabled = settings.enabled === true
    let switched = Deferred.makeUnsafe<void>()
    // A call with no timeout would otherwise keep its permits for good, long after the experiment has ended.
    const releaseHungCalls = Effect.suspend(() => {
      const waitedFor = switched
      switched = Deferred.makeUnsafe()
      return Effect.asVoid(Deferred.succeed(waitedFor, undefined))
    })
    const inject = (work: Parameters<Wrap>[0], fiber: AnyFiber): ReturnType<Wrap> => {
      // On its own seed, every simulated instance would have the same faults at the same calls.
      const source = fiber.getRef(CurrentRun) === undefined ? ownRandom : fiber.getRef(Random.Random)
      const random = (): number => source.nextDoubleUnsafe()
      const { failure, hang, latency } = faults
      stats.calls++
      const draw = random()
      if (draw < (hang?.rate ?? 0)) {
        stats.hung++
        return Effect.andThen(Deferred.await(switched), work)
      }
      if (draw < (hang?.rate ?? 0) + (failure?.rate ?? 0)) {
        stats.failed++
        work = Effect.failSync(error)
      }
      if (latency === undefined || random() >= latency.rate) return work
      stats.delayed++
      const millis = latency.duration.sample(random)
      return Effect.andThen(millis === Infinity ? Deferred.await(switched) : Effect.sleep(millis), work)
    }
    return asPolicy<Chaos<E>>((work) => Effect.withFiber((fiber) => enabled ? inject(work, fiber) : work), {
      enable: Effect.sync(() => void (enabled = true)),
      disable: Effect.andThen(Effect.sync(() => enabled = false), releaseHungCalls),
      set: (next) => Effect.flatMap(check("chaos", Faults, next), (checked) => {
        faults = checked
        return releaseHungCalls
      }),
      stats: Effect.sync(() => ({ ...stats }))
    })
  })
