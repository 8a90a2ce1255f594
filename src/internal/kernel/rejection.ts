import type * as Duration from "effect/Duration"

export const TypeId = "~effect-bulkhead/Rejection" as const

/**
 * Builds an instance of a rejection's class without running its constructor, which validates and captures a stack:
 * thirty times the cost, paid just when the service is overloaded.
 */
export const build = <A extends { readonly _tag: string; readonly reason: unknown }>(
  type: { readonly prototype: A },
  tag: A["_tag"],
  compartment: string,
  reason: A["reason"],
  retryAfter?: Duration.Duration
): A => {
  const error = Object.create(type.prototype)
  error._tag = tag
  error.compartment = compartment
  error.reason = reason
  if (retryAfter !== undefined) error.retryAfter = retryAfter
  return error
}

export const isRejection = (u: unknown): boolean => typeof u === "object" && u !== null && TypeId in u

/** The message is made only when it is read, so it is not among the fields that a JSON log would show. */
export const toJson = (error: Error): unknown => Object.assign({ message: error.message }, error)
