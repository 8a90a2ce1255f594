import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type { Wrap } from "../kernel/policy.ts"
import { streamUnder } from "../kernel/Relay.ts"

/** An object that groups methods, as `users` does in `client.users.list()`, and not one of Effect's values or a collection. */
const isGroup = (value: unknown): value is object =>
  Object.prototype.toString.call(value) === "[object Object]" && !("pipe" in (value as object)) &&
  !(Symbol.iterator in (value as object))

/** A view of `service` in which every Effect and Stream that it has or returns is wrapped. Methods keep the original as `this`. */
export const protectAll = (service: object, protect: Wrap, views: WeakMap<object, object> = new WeakMap()): object => {
  const guard = (value: unknown): unknown =>
    Effect.isEffect(value) ? protect(value) : Stream.isStream(value) ? streamUnder(protect, value) : value
  const member = (value: unknown): unknown =>
    isGroup(value) ? views.get(value) ?? protectAll(value, protect, views) : guard(value)
  const view = Object.create(Object.getPrototypeOf(service))
  views.set(service, view)
  // A class keeps its methods on its prototypes.
  for (let owner = service; owner !== null && owner !== Object.prototype; owner = Object.getPrototypeOf(owner)) {
    for (const key of Reflect.ownKeys(owner)) {
      if (key === "constructor" || Object.hasOwn(view, key)) continue
      const { enumerable = false, value } = Object.getOwnPropertyDescriptor(owner, key)!
      const isMethod = typeof value === "function" && !Effect.isEffect(value)
      Object.defineProperty(view, key, {
        enumerable: enumerable || isMethod,
        ...isMethod
          ? { value: (...args: ReadonlyArray<unknown>) => guard(value.apply(service, args)) }
          : { get: () => member(Reflect.get(service, key)) }
      })
    }
  }
  return view
}
