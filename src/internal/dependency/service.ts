import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type { Frame } from "../kernel/Frame.ts"
import { asPolicy, type Wrap, wrapWith } from "../kernel/policy.ts"
import { type AnyStream, streamUnder } from "../kernel/Relay.ts"
import { enter, type Stage } from "../kernel/Step.ts"
import type { AnyFiber } from "../runtime/clock.ts"
import type { AnyEffect } from "../runtime/fibers.ts"
import type { CallInput } from "./callOptions.ts"
import { keyOf } from "./key.ts"
import { declare, fromCode, fromConfig, type Plan, withOverrides } from "./options.ts"
import { protectAll } from "./protectAll.ts"
import { type LiveService as Service, start } from "./start.ts"

/** Applies a policy of the service in the caller's context. It is a class for the same reason as a gate's `Waiting`. */
class Lookup implements Stage {
  private readonly key: Context.Key<unknown, Service>
  private readonly pick: (service: Service) => Wrap

  constructor(key: Context.Key<unknown, Service>, pick: (service: Service) => Wrap) {
    this.key = key
    this.pick = pick
  }

  enter(work: AnyEffect, fiber: AnyFiber, enclosing: Frame | undefined): AnyEffect {
    return enter(this.pick(Context.getUnsafe(fiber.context, this.key))(work), fiber, enclosing)
  }
}

/** The class of a dependency: the key of its service, with its layers and with policies that look that service up. */
export const makeService = (name: string, options: unknown): object => {
  const key = Context.Service<unknown, Service>()(keyOf(name, options))
  const declared = declare(name, options)
  const layerOf = (plan: Effect.Effect<Plan, unknown>) => Layer.effect(key, Effect.flatMap(plan, start))
  const through = (pick: (service: Service) => Wrap): Wrap => asPolicy(wrapWith(new Lookup(key, pick)))
  const protect = through((service) => service.protect)
  return Object.assign(key, {
    compartment: name,
    options,
    protect,
    stream: (stream: AnyStream) => streamUnder(protect, stream),
    with: (call: CallInput) => through((service) => service.with(call)),
    protectAll: (service: object) => key.useSync(({ protect }) => protectAll(service, protect)),
    drain: key.use((service) => service.drain),
    update: (changes: unknown) => key.use((service) => service.update(changes)),
    layer: layerOf(fromCode(declared)),
    layerWith: (overrides: object) => layerOf(withOverrides(declared, overrides)),
    layerConfig: layerOf(Effect.map(fromConfig([declared]), ([plan]) => plan))
  })
}
