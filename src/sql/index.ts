export * as SqlPolicy from "./SqlPolicy.ts"
