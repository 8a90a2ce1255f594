export * as FleetBulkhead from "./FleetBulkhead.ts"
export * as FleetStore from "./FleetStore.ts"
