// How a subpath shows in logs, metrics and the status, and how a simulation reads them.
export { LogHistogram } from "../collections/LogHistogram.ts"
export { Histogram } from "../compartment/Histogram.ts"
export {
  duplicateWarning,
  type Group,
  type Kind,
  register,
  type Registry,
  registryOf
} from "../compartment/Registry.ts"
export { makeReporter, type Reporter } from "../compartment/Reporter.ts"
export { counter, gauge } from "../compartment/series.ts"
export { type Traffic, trafficOf } from "../dependency/traffic.ts"
