import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import type * as Scope from "effect/Scope"
import * as Struct from "effect/Struct"
import { Gate, openGate, statsOf, withHooks } from "../../internal/extension/admission.ts"
import type { Wrap } from "../../internal/extension/calls.ts"
import { type Definition, makeChecked, standAlone } from "../../internal/extension/options.ts"
import type { Reporter } from "../../internal/extension/telemetry.ts"
import { FleetAdmission } from "./FleetAdmission.ts"
import { DEFAULTS, schema, type Settings, settingsFor, withLease } from "./options.ts"
import type { Store } from "./protocol.ts"
import { fleetKind, fleetOf } from "./telemetry.ts"

const join: (checked: typeof schema.Type, reporter: Reporter, store: Store) => Effect.Effect<Wrap, never, Scope.Scope> =
  Effect.fnUntraced(
    function*(checked, reporter, store) {
      const options = withLease(checked)
      const owner = yield* Effect.fiber
      const gate = new Gate(
        { ...options, admission: (gate) => new FleetAdmission(gate, options, store, owner) },
        reporter
      )
      const admission = fleetOf(gate)
      const { link } = admission

      const tellStore = Effect.suspend(() => {
        link.nudge()
        return link.quiet.await
      })
      // Added before the gate's own finalizer, so that leases are renewed for as long as it drains.
      yield* Effect.addFinalizer(() => Effect.ensuring(tellStore, Effect.sync(() => link.stop())))
      const policy = yield* openGate<Wrap>(gate, fleetKind, "fleet", options, (drain) => ({
        stats: Effect.sync(() => ({
          ...statsOf(gate),
          store: admission.store,
          fleet: { active: gate.full().active, processes: admission.instances },
          leasesLost: admission.leasesLost
        })),
        drain: Effect.andThen(drain, tellStore)
      }))
      link.report()
      yield* link.quiet.await
      // After the first report, because the store takes a listener that it has no record of as a sign of lost data.
      // With no queue, a report would give back the permit that has been set aside for the next call.
      const wake = () => gate.places.size > 0 && link.report()
      yield* Effect.forkScoped(store.listen(options.name, admission.id, wake), { startImmediately: true })
      return withHooks(policy, {
        afterDrain: tellStore,
        update: (next: Settings) => admission.update(withLease({ ...next, name: options.name }))
      })
    }
  )

/** Run by itself, it makes a fleet bulkhead. A dependency reads its `definition` instead, to configure its options. */
export const makeFleet = <R>(
  input: unknown,
  service: Effect.Effect<Store, never, R>
): Effect.Effect<Wrap, never, R | Scope.Scope> => {
  const shape = { key: "fleet", schema: settingsFor(input), defaults: DEFAULTS }
  const make = (options: typeof schema.Type, reporter: Reporter) =>
    Effect.flatMap(service, (store) => join(options, reporter, store))
  const checked = (use: typeof make) => makeChecked("fleet bulkhead", schema, input, use)
  const definition: Definition<Settings> = {
    ...shape,
    make: (settings) => checked((options, reporter) => make({ ...options, ...settings }, reporter))
  }
  const options = Predicate.isObject(input) ? Struct.omit(input, ["name", "description"]) : input
  return Object.assign(checked(standAlone({ ...shape, scope: "fleet" }, make)), { definition, options })
}
