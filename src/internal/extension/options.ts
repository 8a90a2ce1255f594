// How a subpath's options change while it runs, and how it carries controls between processes.
export { makeChecked } from "../compartment/make.ts"
export type { Change } from "../config/live/Change.ts"
export { ChangeError, invalidChange } from "../config/live/ChangeError.ts"
export { ALL, type Channel, channelKind, type Edit, impose } from "../config/live/channel.ts"
export { resetBreakers } from "../config/live/control.ts"
export { FixedOptions, standAlone } from "../config/live/standAlone.ts"
export type { Definition } from "../kernel/Definition.ts"
