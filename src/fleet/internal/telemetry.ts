import { type Gate, gateKind } from "../../internal/extension/admission.ts"
import { counter, gauge, type Kind } from "../../internal/extension/telemetry.ts"
import type { FleetAdmission } from "./FleetAdmission.ts"

export const fleetOf = (gate: Gate): FleetAdmission => gate.admission as FleetAdmission

const base = gateKind("fleet", (gate) => {
  const { link, store } = fleetOf(gate)
  return store === "up"
    ? []
    : [store === "down" ? `the store cannot be reached: ${link.trouble}` : "the store is recovering"]
})

export const fleetKind: Kind<Gate> = {
  ...base,
  series: (gate) => {
    const fleet = fleetOf(gate)
    return [
      ...base.series(gate),
      gauge("bulkhead.fleet.active", "Permits held in the whole fleet", () => gate.full().active),
      gauge("bulkhead.fleet.processes", "Live processes that share the limit", () => fleet.instances),
      gauge("bulkhead.fleet.store.down", "1 while the store cannot be reached", () => Number(fleet.store === "down")),
      counter("bulkhead.fleet.leases.lost", "Calls interrupted for a lost lease", () => fleet.leasesLost)
    ]
  }
}
