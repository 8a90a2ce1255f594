import * as Effect from "effect/Effect"
import type { Wrap } from "../policy.ts"

/** A view of `service` in which every Effect that it has or returns is wrapped. Methods keep the original as `this`. */
export const protectAll = (service: object, protect: Wrap): object => {
  const guard = (value: unknown): unknown => Effect.isEffect(value) ? protect(value) : value
  const view = {}
  // A class keeps its methods on its prototypes.
  for (let owner = service; owner !== null && owner !== Object.prototype; owner = Object.getPrototypeOf(owner)) {
    for (const key of Reflect.ownKeys(owner)) {
      if (key === "constructor" || Object.hasOwn(view, key)) continue
      const { value } = Object.getOwnPropertyDescriptor(owner, key)!
      const isMethod = typeof value === "function" && !Effect.isEffect(value)
      Object.defineProperty(view, key, {
        enumerable: true,
        ...isMethod
          ? { value: (...args: ReadonlyArray<unknown>) => guard(value.apply(service, args)) }
          : { get: () => guard(Reflect.get(service, key)) }
      })
    }
  }
  return view
}
