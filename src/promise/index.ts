export * from "./Dependency.ts"
