import * as Predicate from "effect/Predicate"
import { type CallRules, invalidCall } from "../../kernel/Claim.ts"
import { idOf, type Quota } from "./Rules.ts"

/** What a call takes from each quota, by the quota's id. */
export type Cost = ReadonlyMap<string, number>

export const ONE_CALL: Cost = new Map([[idOf(undefined), 1]])

export const amountOf = (cost: Cost, quota: Quota): number => cost.get(quota.id) ?? 0

/** The quota that could not hold the cost even if it were empty. */
export const tooHeavy = (quotas: ReadonlyArray<Quota>, cost: Cost): Quota | undefined =>
  cost.size === 1 ? undefined : quotas.find((quota) => amountOf(cost, quota) > quota.limit)

/** The amounts in `input` by name, rounded up, or what is wrong with them. `undefined` stands for no amount. */
export const checkAmounts = (rules: CallRules, field: string, input: unknown): Array<[string, number]> | Error => {
  if (!Predicate.isObject(input)) return invalidCall(rules, field, "an object such as { tokens: 100 }", input)
  const amounts: Array<[string, number]> = []
  for (const [name, amount] of Object.entries(input)) {
    if (amount === undefined) continue
    if (typeof amount !== "number" || !(amount >= 0 && amount <= Number.MAX_SAFE_INTEGER)) {
      return invalidCall(rules, `${field}.${name}`, "a finite number of 0 or more", amount)
    }
    amounts.push([name, Math.ceil(amount)])
  }
  return amounts
}

/** A call's `cost` option, or what is wrong with it. */
export const checkCost = (rules: CallRules, quotas: ReadonlyArray<Quota>, input: unknown): Cost | Error => {
  if (input === undefined) return ONE_CALL
  const amounts = checkAmounts(rules, "cost", input)
  if (amounts instanceof Error) return amounts
  const cost = new Map([[quotas[0].id, 1]])
  for (const [name, amount] of amounts) {
    const quota = quotas.find((quota) => quota.name === name)
    if (quota === undefined) {
      const names = quotas.slice(1).map((quota) => quota.name)
      return invalidCall(rules, "cost", `one of the quotas ${JSON.stringify(names)}`, name)
    }
    cost.set(quota.id, amount)
  }
  return cost
}
