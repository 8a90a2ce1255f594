export * as FleetBulkhead from "./FleetBulkhead.ts"
export * as FleetControl from "./FleetControl.ts"
export * as FleetStore from "./FleetStore.ts"
