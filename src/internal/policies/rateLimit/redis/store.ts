import * as Effect from "effect/Effect"
import * as Redis from "effect/persistence/Redis"
import type { OpenAccount } from "../Account.ts"
import { RedisAccount, type Send } from "./RedisAccount.ts"
import { lua } from "./script.ts"

const script = Redis.script(
  (keys: ReadonlyArray<string>, request: string) => [...keys, request],
  { lua, numberOfKeys: (keys) => keys.length }
).withReturnType<ReadonlyArray<number>>()

const describe = ({ cause }: Redis.RedisError): string => cause instanceof Error && cause.message || String(cause)

/**
 * The key of a name, and the two in which release 0.1.0 counted. Effect escaped the name a second time in those, and on
 * a Cluster all three need the same hash tag.
 */
const keysOf = (name: string, prefix: string | undefined): ReadonlyArray<string> => {
  const tag = `{${encodeURIComponent(encodeURIComponent(name))}}`
  const old = `${prefix ?? "ratelimiter:"}effect-bulkhead%3Av1%3Arate%3A${tag}`
  return [`${prefix ?? ""}effect-bulkhead:v2:rate:${tag}`, old, `${old}:refill`]
}

export const redisStore = (redis: Redis.Redis["Service"], prefix: string | undefined): OpenAccount => {
  const run = redis.eval(script)
  return (holder, fiber) => {
    let keys = keysOf(holder.name, prefix)
    const send: Send = (request) =>
      Effect.catch(run(keys, request), (error) => {
        const detail = describe(error)
        // A user whose ACL forbids the old keys cannot have spent anything in them.
        if (keys.length === 1 || !/NOPERM.*\bkeys?\b/.test(detail)) return Effect.fail(detail)
        keys = keys.slice(0, 1)
        return send(request)
      })
    return new RedisAccount(send, holder, fiber)
  }
}
