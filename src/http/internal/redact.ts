import type * as Status from "../../Status.ts"

export interface Shown {
  readonly showKeys?: boolean | undefined
  readonly showErrors?: boolean | undefined
}

const HIDDEN = "(hidden)"

/** The problems that go on to quote an error: a store's, a configuration file's, or that of a value of Control's. */
const QUOTES_ERROR = /(cannot be reached|cannot reach its store|the old values hold|is not in force): .*/s

const DURATION = /^(\d[\d.]*[a-z]{1,2} ?)+$/

const withoutKey = <A extends { readonly key?: string }>(each: A): A =>
  each.key === undefined ? each : { ...each, key: HIDDEN }

/** A guard's text option may well name a tenant, or hold a token. */
const withoutGuardText = ({ guards = {}, options = [] }: Status.Compartment) =>
  options.map((option) => {
    const isText = typeof option.value === "string" && !DURATION.test(option.value)
    return isText && Object.hasOwn(guards, option.path.split(".")[0]) ? { ...option, value: HIDDEN } : option
  })

/** A compartment without the users' text that has not been asked for. */
export const redact = (compartment: Status.Compartment, { showErrors, showKeys }: Shown): Status.Compartment => {
  const { breaker, guards, holders, lastError, options, problems } = compartment
  return {
    ...compartment,
    ...showErrors !== true && { problems: problems.map((problem) => problem.replace(QUOTES_ERROR, `$1: ${HIDDEN}`)) },
    ...showErrors !== true && lastError && { lastError: { ...lastError, message: HIDDEN } },
    ...showKeys !== true && guards && options && { options: withoutGuardText(compartment) },
    ...showKeys !== true && holders && { holders: holders.map(withoutKey) },
    ...showKeys !== true && breaker?.circuits &&
      { breaker: { ...breaker, circuits: { ...breaker.circuits, worst: breaker.circuits.worst.map(withoutKey) } } }
  }
}
