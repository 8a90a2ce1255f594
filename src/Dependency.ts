/**
 * One scoped layer for each dependency, with its policies in the safe order. From the inside out: timeout, fleet, rate
 * limit, bulkhead, breaker, hedge, retry, deadline.
 *
 * @module
 */
import type * as Config from "effect/Config"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { assemble, type Checked } from "./internal/dependency/assemble.ts"
import { declare, fromCode, fromConfig, withOverrides } from "./internal/dependency/options.ts"
import { protectAll } from "./internal/dependency/protectAll.ts"
import type * as Types from "./internal/dependency/types.ts"
import { asPolicy, type Wrap } from "./internal/kernel/policy.ts"
import { enter, type Stage, staged } from "./internal/runtime/Staged.ts"
import type { Policy } from "./Policy.ts"
import * as Rejection from "./Rejection.ts"

export type { CallOptions, Errors, Options, Overrides, Protected, Shape } from "./internal/dependency/types.ts"

/** The class that `Service` returns: the key of the service, and everything that callers need. */
export interface Dependency<Self, Name extends string, O>
  extends Context.ServiceClass<Self, `effect-bulkhead/Dependency/${Name}`, Types.Shape<Name, O>>
{
  /** The dependency's name. */
  readonly compartment: Name
  /** The options in its code. */
  readonly options: O
  /** Runs work under the dependency's policies. */
  readonly protect: Policy<Types.Errors<Name, O>, never, never, Self>
  /** `protect`, with choices for one call. */
  readonly with: (options: Types.CallOptions<O>) => Policy<Types.Errors<Name, O>, never, never, Self>
  /** Protects every Effect that an object has or returns. The result does not require the dependency. */
  readonly protectAll: <S extends object>(
    service: S
  ) => Effect.Effect<Types.Protected<S, Types.Errors<Name, O>>, never, Self>
  /** Matches this dependency's own rejections, and not those of one nested in it. */
  readonly refused: (error: unknown) => error is Extract<Types.Errors<Name, O>, Rejection.Rejection<Name>>
  /** Closes its bulkheads now, as closing the layer would. */
  readonly drain: Effect.Effect<void, never, Self>
  /** Provide it once: each build has a limit of its own. */
  readonly layer: Layer.Layer<Self, Types.LayerError<O>, Types.LayerServices<O>>
  /** `layer` with some fields changed, as for a test. */
  readonly layerWith: (overrides: Types.Overrides<O>) => Layer.Layer<Self, Types.LayerError<O>, Types.LayerServices<O>>
  /** `layer` with any fields that `Config` has changed, such as `DELIVERY_BULKHEAD_LIMIT`. */
  readonly layerConfig: Layer.Layer<Self, Types.LayerError<O> | Config.ConfigError, Types.LayerServices<O>>
}

type AnyShape = Types.Shape<string, Types.Options>

const layerOf = (key: Context.Key<unknown, AnyShape>, name: string, options: Effect.Effect<Checked, unknown>) =>
  Layer.effect(key, Effect.flatMap(options, (checked) => assemble(name, checked)))

/**
 * Declares a dependency. Its error type has only what the policies present can raise.
 *
 * @example
 * class Delivery extends Dependency.Service<Delivery>()("delivery", {
 *   timeout: "2 seconds",
 *   bulkhead: { limit: 8 },
 *   breaker: {}
 * }) {}
 */
export const Service =
  <Self>() =>
  <const Name extends string, const O extends Types.Options>(
    name: Name,
    options: O & NoInfer<Types.NoExcess<O>>
  ): Dependency<Self, Name, O> => {
    const key = Context.Service<unknown, AnyShape>()(`effect-bulkhead/Dependency/${name}`)
    const declared = declare(name, options)
    const through = (pick: (service: AnyShape) => Wrap) => {
      const stage: Stage = { enter: (work, fiber) => enter(pick(Context.getUnsafe(fiber.context, key))(work), fiber) }
      return asPolicy((work) => staged(stage, work))
    }
    return Object.assign(key, {
      compartment: name,
      options,
      protect: through((service) => service.protect),
      with: (call: Types.CallOptions<Types.Options>) => through((service) => service.with(call)),
      protectAll: (service: object) => key.useSync(({ protect }) => protectAll(service, protect as Wrap)),
      refused: Rejection.from(name),
      drain: key.use((service) => service.drain),
      layer: layerOf(key, name, fromCode(declared)),
      layerWith: (overrides: object) => layerOf(key, name, withOverrides(declared, overrides)),
      layerConfig: layerOf(key, name, Effect.map(fromConfig([declared]), ([checked]) => checked))
    }) as unknown as Dependency<Self, Name, O>
  }

/** Any class made by `Service`. */
export interface Any {
  readonly compartment: string
  readonly options: unknown
  readonly layerConfig: Layer.Any
}

/**
 * The `layerConfig` of several dependencies, which reports the mistakes of all of them in one error.
 *
 * @example
 * Dependency.layerConfig(Delivery, Payments).pipe(Layer.provide(ConfigFile.layer("limits.yaml")))
 */
export const layerConfig = <const All extends readonly [Any, ...Array<Any>]>(...dependencies: All): Layer.Layer<
  Layer.Success<All[number]["layerConfig"]>,
  Layer.Error<All[number]["layerConfig"]>,
  Layer.Services<All[number]["layerConfig"]>
> => {
  const layers = dependencies.map(({ layerConfig }) => layerConfig as Layer.Layer<never>)
  const checked = fromConfig(dependencies.map(({ compartment, options }) => ({ name: compartment, options })))
  return Layer.unwrap(Effect.as(checked, Layer.mergeAll(Layer.empty, ...layers))) as never
}
