import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { registerCompartment } from "../../compartment/description.ts"
import { type Kind, register } from "../../compartment/Registry.ts"
import type { Reporter } from "../../compartment/Reporter.ts"
import { counter, gauge } from "../../compartment/series.ts"
import { type Definition, withHooks } from "../../kernel/Definition.ts"
import { guardPolicy } from "../../kernel/GuardRunner.ts"
import { Refusals } from "../../kernel/Refusals.ts"
import { refusal } from "../../kernel/Ticket.ts"
import * as F from "../../options/fields.ts"
import { overloadRejection, type Reason } from "./OverloadError.ts"
import { Shedder } from "./Shedder.ts"

/** An empty Struct would take any value, even `false`. */
const settings = F.field(
  "{}, as a load shedder has no options",
  (input) => Predicate.isObject(input) && Object.keys(input).length === 0 ? input : undefined,
  "code"
)

export const options = Schema.Struct({ name: F.name })

export const ShedStats = Schema.Struct({
  /** Whether the process is overloaded now. */
  shedding: Schema.Boolean,
  /** How long the process's oldest waiting call has waited for the event loop. */
  waitMillis: Schema.Finite,
  queued: Schema.Int,
  admitted: Schema.Int,
  rejected: Schema.Int
})

const statsOf = ({ admitted, intake, refusals, waiting }: Shedder): typeof ShedStats.Type => ({
  shedding: intake?.isShedding ?? false,
  waitMillis: intake?.longestWait ?? 0,
  queued: waiting,
  admitted,
  rejected: refusals.total
})

const kind: Kind<Shedder> = {
  id: "load shedder",
  series: () => [
    gauge("shed.queued", "Calls that wait for the event loop", (shedder) => shedder.waiting),
    counter("shed.admitted", "Calls that the load shedder let through", (shedder) => shedder.admitted),
    ...Refusals.series<Shedder>("shed.rejections", "Calls that the load shedder refused", overloadRejection.reasons)
  ],
  status: (shedder) => {
    const shed = statsOf(shedder)
    return { shed, problems: shed.shedding ? ["the event loop is overloaded, and calls are being shed"] : [] }
  }
}

export const makeShedder = <P>(reporter: Reporter): Effect.Effect<P, never, Scope.Scope> =>
  Effect.gen(function*() {
    const shedder = new Shedder(reporter)
    yield* registerCompartment(reporter.name)
    yield* register(kind, reporter.name, shedder)
    yield* Effect.addFinalizer(() => Effect.sync(() => shedder.halt()))
    return withHooks(guardPolicy<P, Reason>(shedder, { stats: Effect.sync(() => statsOf(shedder)) }), {
      drainable: shedder,
      refuseAsClosed: (caller) => shedder.refusals.reject(refusal({ _tag: "Closed" }), caller)
    })
  })

export const shedDefinition: Definition<typeof settings.Type> = {
  key: "shed",
  schema: settings,
  make: (_, { reporter }) => makeShedder(reporter)
}
