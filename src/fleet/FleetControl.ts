/**
 * Carries `Control` to every process of a fleet.
 *
 * @module
 */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { ALL, channelKind } from "../internal/extension/options.ts"
import { register, registryOf } from "../internal/extension/telemetry.ts"
import { FleetStore } from "./FleetStore.ts"
import { FleetChannel } from "./internal/control/FleetChannel.ts"

/**
 * While it lasts, `Control` goes through the `FleetStore`: it reaches each process that has this layer within a second,
 * and those that start later. It starts even if the store is down.
 *
 * A process leaves out a change that does not fit its code, and says so in its status. While the store is down,
 * `Control` fails with the reason `StoreDown`. Each process reads Redis five times a second, and all the changes
 * together can take up to 500,000 characters of JSON.
 *
 * @example
 * Delivery.layer.pipe(Layer.provide(FleetControl.layer), Layer.provide(FleetStore.layerRedis))
 */
export const layer: Layer.Layer<never, never, FleetStore> = Layer.effectDiscard(Effect.gen(function*() {
  const { controls } = yield* FleetStore
  const channel = new FleetChannel(controls, registryOf(yield* Effect.context<never>()), yield* Clock.Clock)
  yield* register(channelKind, ALL, channel)
  yield* channel.refresh()
  yield* Effect.forkScoped(channel.follow(), { startImmediately: true })
}))
