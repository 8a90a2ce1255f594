import * as Effect from "effect/Effect"
import * as Redis from "effect/persistence/Redis"
import * as Queue from "effect/Queue"
import type { Report, Store } from "./protocol.ts"
import { lua } from "./script.ts"

/** Escaped, so that no name can end the hash tag or reach another name's channels. */
const keyOf = (name: string): string => `effect-bulkhead:v1:fleet:{${encodeURIComponent(name)}}`

const script = Redis.script(
  ({ ask, held, last, lease, leaving, limit, member, name, patience, sequence }: Report) => [
    keyOf(name),
    member,
    sequence,
    limit,
    lease,
    held,
    ask,
    patience,
    leaving,
    last.sequence,
    last.expiresAt,
    last.token,
    last.longestLease
  ],
  { lua, numberOfKeys: 1 }
).withReturnType<ReadonlyArray<number>>()

const describe = ({ cause }: Redis.RedisError): string => cause instanceof Error && cause.message || String(cause)

export const redisStore = (redis: Redis.Redis["Service"]): Store => {
  const run = redis.eval(script)
  return {
    exchange: (report) =>
      Effect.mapBoth(run(report), {
        onFailure: describe,
        onSuccess: ([expiresAt, token, longestLease, granted, limit, active, members, recovering]) => ({
          sequence: report.sequence,
          expiresAt,
          token,
          longestLease,
          granted,
          limit,
          active,
          members,
          recovering
        })
      }),
    listen: (name, member, wake) =>
      redis.subscribe(`${keyOf(name)}:${member}`).pipe(
        Effect.flatMap((messages) => Effect.forever(Effect.map(Queue.takeAll(messages), wake))),
        Effect.scoped,
        // Waiters poll meanwhile, and a store that is down shows in the exchanges.
        Effect.catch(() => Effect.sleep("1 second")),
        Effect.forever
      )
  }
}
