// Leaves a watched file, FleetControl and an expiry running, and has nothing else to do.
import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem"
import { Layer, ManagedRuntime } from "effect"
import { ConfigFile, Control, Dependency } from "effect-bulkhead"
import { FleetControl, FleetStore } from "effect-bulkhead/fleet"

class Delivery extends Dependency.Service<Delivery>()("delivery", { timeout: "2 seconds" }) {}

const runtime = ManagedRuntime.make(Delivery.layerConfig.pipe(
  Layer.provide([ConfigFile.layer(process.argv[2], { watch: true }), FleetControl.layer]),
  Layer.provide([NodeFileSystem.layer, FleetStore.layerMemory])
))

await runtime.runPromise(Control.set("delivery", { timeout: "3 seconds" }, { expiresIn: "60 days" }))
process.stdout.write("still open")
