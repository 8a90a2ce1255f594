import { type CallRules, checkClaim, CLAIM_FIELDS, type ClaimInput, invalidCall } from "../kernel/Claim.ts"
import type { CallSettings } from "../kernel/Definition.ts"
import { parseMillis } from "../options/parse.ts"
import type { AnyExit } from "../runtime/fibers.ts"

export const CALL_FIELDS: ReadonlyArray<string> = [
  ...CLAIM_FIELDS,
  "idempotent",
  "timeout",
  "deadline",
  "retry",
  "hedge",
  "cost",
  "onLate"
]

/** The options of a dependency's `with`, as users write them. */
export interface CallInput extends ClaimInput {
  readonly idempotent?: boolean | undefined
  readonly timeout?: unknown
  readonly deadline?: unknown
  readonly retry?: boolean | undefined
  readonly hedge?: boolean | undefined
  readonly cost?: unknown
  readonly onLate?: ((exit: AnyExit) => unknown) | undefined
}

export interface CheckedCall extends CallSettings {
  readonly claim: ClaimInput
  readonly onLate: CallInput["onLate"]
}

/** It is a class for the same reason as a gate's `Waiting`. */
class ParsedCall implements CheckedCall {
  readonly claim: ClaimInput
  readonly idempotent: boolean
  readonly timeout: number | undefined
  readonly deadline: number | undefined
  readonly retry: boolean | undefined
  readonly hedge: boolean | undefined
  readonly cost: unknown
  readonly onLate: CallInput["onLate"]

  constructor(input: CallInput, idempotent: boolean) {
    this.claim = input
    this.idempotent = input.idempotent ?? idempotent
    this.timeout = millisOf(input.timeout)
    this.deadline = millisOf(input.deadline)
    this.retry = input.retry
    this.hedge = input.hedge
    this.cost = input.cost
    this.onLate = input.onLate
  }
}

const FLAGS = ["idempotent", "retry", "hedge"] as const

const millisOf = (input: unknown): number | undefined => input === undefined ? undefined : parseMillis(input) ?? NaN

/** The checked options, or what is wrong with them. */
export const checkCall = (rules: CallRules, input: CallInput, idempotent: boolean): CheckedCall | Error => {
  if (typeof input !== "object" || input === null) return invalidCall(rules, "options", "an object", input)
  const call = new ParsedCall(input, idempotent)
  const { deadline, onLate, timeout } = call
  const flag = FLAGS.find((field) => typeof (input[field] ?? false) !== "boolean")
  if (flag !== undefined) return invalidCall(rules, flag, "true or false", input[flag])
  if (timeout !== undefined && !(timeout > 0)) {
    return invalidCall(rules, "timeout", "a duration above zero", input.timeout)
  }
  if (deadline !== undefined && !(deadline >= 0)) {
    return invalidCall(rules, "deadline", "a duration of zero or more", input.deadline)
  }
  if (onLate !== undefined && typeof onLate !== "function") return invalidCall(rules, "onLate", "a function", onLate)
  return checkClaim(rules, input) ?? call
}
