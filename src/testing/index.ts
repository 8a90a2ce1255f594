export * as Arrivals from "./Arrivals.ts"
export * as FakeDependency from "./FakeDependency.ts"
export * as Latency from "./Latency.ts"
export * as Simulation from "./Simulation.ts"
