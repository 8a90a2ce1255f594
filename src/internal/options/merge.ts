import * as Predicate from "effect/Predicate"

export const isPlain = (value: unknown): value is Record<string, unknown> =>
  Predicate.isObject(value) && [Object.prototype, null].includes(Object.getPrototypeOf(value))

export const valueAt = (input: unknown, path: ReadonlyArray<string>): unknown =>
  path.reduce((value, key) => Predicate.hasProperty(value, key) ? value[key] : undefined, input)

/** `timeout: "2 seconds"` is short for `timeout: { duration: "2 seconds" }`. */
const longForm = (value: unknown): unknown =>
  isPlain(value) && ("duration" in value || "abandon" in value) ? value : { duration: value }

/** Lays `overrides` over a dependency's checked options, field by field. */
export const merge = (base: unknown, overrides: unknown, path: string = ""): unknown => {
  if (overrides === undefined) return base
  const expand = (path === ".timeout" || path === ".deadline") && base !== undefined &&
    (isPlain(base) || isPlain(overrides))
  const [under, over] = expand ? [longForm(base), longForm(overrides)] : [base, overrides]
  // A window is by calls or by duration, so the one given replaces the other.
  if (!isPlain(under) || !isPlain(over) || path === ".breaker.window") return over
  return {
    ...under,
    ...Object.fromEntries(Object.entries(over).map(([key, value]) => [key, merge(under[key], value, `${path}.${key}`)]))
  }
}
