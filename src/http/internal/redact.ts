import type * as Status from "../../Status.ts"

export interface Shown {
  readonly showKeys?: boolean | undefined
  readonly showErrors?: boolean | undefined
}

const HIDDEN = "(hidden)"

const withoutKey = <A extends { readonly key?: string }>(each: A): A =>
  each.key === undefined ? each : { ...each, key: HIDDEN }

/** A compartment without the users' text that has not been asked for. */
export const redact = (compartment: Status.Compartment, { showErrors, showKeys }: Shown): Status.Compartment => {
  const { breaker, holders, lastError } = compartment
  return {
    ...compartment,
    ...showErrors !== true && lastError && { lastError: { ...lastError, message: HIDDEN } },
    ...showKeys !== true && holders && { holders: holders.map(withoutKey) },
    ...showKeys !== true && breaker?.circuits &&
      { breaker: { ...breaker, circuits: { ...breaker.circuits, worst: breaker.circuits.worst.map(withoutKey) } } }
  }
}
