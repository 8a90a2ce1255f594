import * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Redis from "effect/persistence/Redis"
import type { Store } from "./layer.ts"

type Service = Redis.Redis["Service"]

/**
 * The prefix to use. The store's scripts touch keys of all its queues together, which a Cluster allows only within one
 * hash slot. Where two keys with this prefix cannot be used together, it becomes a hash tag: `effectq:` to `{effectq}:`.
 */
export const usablePrefix = (redis: Service, prefix: string): Effect.Effect<string, Redis.RedisError> =>
  redis.send("EXISTS", `${prefix}a`, `${prefix}b`).pipe(
    Effect.as(prefix),
    Effect.catchIf(
      ({ cause }) => String(cause).includes("CROSSSLOT"),
      () => Effect.succeed(`{${prefix.replace(/:$/, "")}}:`)
    )
  )

/**
 * Moves the jobs that were offered to a Cluster under the plain prefix, where no script can take them. Each is stored
 * under its id before it is removed, so a crash loses none, and two processes that move one job store it once.
 */
export const adoptStranded: (redis: Service, store: Store, prefix: string, name: string) => Effect.Effect<
  void,
  unknown
> = Effect.fnUntraced(function*(redis, store, prefix, name) {
  const offer = (record: string, delay: number) => {
    const { element, id } = JSON.parse(record) as { id: string; element: unknown }
    return store.offer({ name, id, element, isCustomId: true, delay: delay > 0 ? Duration.millis(delay) : undefined })
  }
  const queue = `${prefix}${name}`
  const delayed = `${queue}:delayed`
  while (true) {
    const record = yield* redis.send<string | null>("LINDEX", queue, "0")
    if (record === null) break
    yield* offer(record, 0)
    yield* redis.send("LREM", queue, "1", record)
  }
  while (true) {
    const [record] = yield* redis.send<Array<string | undefined>>("ZRANGE", delayed, "0", "0")
    if (record === undefined) break
    yield* offer(record, Number(yield* redis.send("ZSCORE", delayed, record)) - (yield* Clock.currentTimeMillis))
    yield* redis.send("ZREM", delayed, record)
  }
})
