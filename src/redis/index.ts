export * as RedisConnection from "./RedisConnection.ts"
