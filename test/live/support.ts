import { Effect } from "effect"
import { type Control, Status } from "effect-bulkhead"

export const compartment = (name: string) =>
  Effect.map(
    Status.snapshot,
    ({ compartments }) => compartments.findLast((each) => each.name === name && each.options !== undefined)!
  )

/** Such as "12 (update)". */
export const optionOf = (name: string, path: string) =>
  Effect.map(compartment(name), ({ options }) => {
    const option = options!.find((each) => each.path === path)
    return option === undefined ? "unset" : `${option.value} (${option.source})`
  })

export const refusalOf = <R>(change: Effect.Effect<void, Control.ChangeError, R>) =>
  Effect.match(change, { onSuccess: () => "accepted", onFailure: ({ message }) => message })

/** Waits in real time. The test's own timeout is the only limit. */
export const until = <E, R>(condition: Effect.Effect<boolean, E, R>): Effect.Effect<void, E, R> =>
  Effect.flatMap(condition, (holds) => holds ? Effect.void : Effect.andThen(realSleep(10), until(condition)))

export const realSleep = (millis: number) => Effect.promise(() => new Promise((done) => setTimeout(done, millis)))
