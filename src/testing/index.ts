export * as FakeDependency from "./FakeDependency.ts"
