import { Gate } from "../../internal/admission/Gate.ts"
import { gateKind, problemsOf } from "../../internal/admission/telemetry.ts"
import type { Kind } from "../../internal/compartment/Registry.ts"
import type { Reporter } from "../../internal/compartment/Reporter.ts"
import { counter, gauge } from "../../internal/compartment/series.ts"
import type { AnyFiber } from "../../internal/runtime/clock.ts"
import { FleetAdmission } from "./FleetAdmission.ts"
import type { Checked } from "./options.ts"
import type { Store } from "./protocol.ts"

/** A gate whose refusals count the permits of the whole fleet. */
export class FleetGate extends Gate {
  declare admission: FleetAdmission

  constructor(options: Checked, reporter: Reporter, store: Store, owner: AnyFiber) {
    super(options, reporter, (gate) => new FleetAdmission(gate, options, store, owner))
  }

  get store(): "up" | "down" | "recovering" {
    return this.admission.link.trouble !== undefined ? "down" : this.admission.recovering > 0 ? "recovering" : "up"
  }

  get fleetActive(): number {
    return this.capacity.held + (this.store === "down" ? 0 : this.admission.elsewhere)
  }

  override full(): ReturnType<Gate["full"]> {
    return { ...super.full(), active: this.fleetActive }
  }
}

const fleet = (gate: Gate): FleetGate => gate as FleetGate

const storeProblems = ({ admission, store }: FleetGate): Array<string> =>
  store === "up"
    ? []
    : [store === "down" ? `the store cannot be reached: ${admission.link.trouble}` : "the store is recovering"]

const base = gateKind("fleet", (gate) => ({ problems: [...problemsOf(gate), ...storeProblems(fleet(gate))] }))

export const fleetKind: Kind<Gate> = {
  ...base,
  series: (gate) => [
    ...base.series(gate),
    gauge("bulkhead.fleet.active", "Permits held in the whole fleet", (gate) => fleet(gate).fleetActive),
    gauge("bulkhead.fleet.processes", "Live processes that share the limit", (gate) => fleet(gate).admission.instances),
    gauge(
      "bulkhead.fleet.store.down",
      "1 while the store cannot be reached",
      (gate) => +(fleet(gate).store === "down")
    ),
    counter(
      "bulkhead.fleet.leases.lost",
      "Calls interrupted for a lost lease",
      (gate) => fleet(gate).admission.leasesLost
    )
  ]
}
