import { Context, Effect, Layer, Schedule } from "effect"
import { RedisConnection } from "effect-bulkhead/redis"
import { Redis } from "effect/persistence"

export const open = (options: RedisConnection.Options) =>
  Effect.map(Layer.build(RedisConnection.layer(options)), Context.get(Redis.Redis))

export const eventually = <A, R>(effect: Effect.Effect<A, Redis.RedisError, R>) =>
  Effect.retry(effect, Schedule.spaced(20))

export const failureOf = <A, R>(effect: Effect.Effect<A, Redis.RedisError, R>) =>
  Effect.map(Effect.flip(effect), ({ cause }) => String(cause))

const script = Redis.script((key: string) => [key], { lua: `return redis.call("INCR", KEYS[1])`, numberOfKeys: 1 })
  .withReturnType<number>()

export const increment = (redis: Redis.Connection, key: string) => redis.eval(script)(key)
