import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as PersistedQueue from "effect/persistence/PersistedQueue"
import * as Redis from "effect/persistence/Redis"
import * as Schema from "effect/Schema"
import * as Scope from "effect/Scope"
import { check } from "../../../../internal/options/check.ts"
import * as F from "../../../../internal/options/fields.ts"
import { type Note, noteKey, type Notes } from "../notes.ts"
import type { Factory } from "../StoreState.ts"
import type { RedisOptions } from "../types.ts"
import { adoptStranded, usablePrefix } from "./cluster.ts"
import { backlogFull, makeFactory, type Store, withNotes } from "./layer.ts"
import { makeOutages, type Outages } from "./outages.ts"

const DAY = 86_400_000

/** A note outlives its job only if the job ends unseen, as when it no longer fits its Schema. */
const NOTE_MILLIS = 30 * DAY

/** A queue with such a name would be taken for a part of another, and cleaning up would delete its jobs. */
const RESERVED_NAME = /:(pending|failed|delayed|attempts|ids|owners)$/

const checkName = (name: string): Effect.Effect<void> => {
  const ending = RESERVED_NAME.exec(name)?.[0]
  if (ending === undefined) return Effect.void
  const message = `In Redis, the name of a queue cannot end in "${ending}", got ${JSON.stringify(name)}`
  return Effect.die(new Cause.IllegalArgumentError(message))
}

const redisOptions = Schema.Struct({
  // Cleaning up finds keys by a pattern that starts with the prefix.
  prefix: Schema.optional(F.field(
    "some text without any of * ? [ \\",
    (input) => typeof input === "string" && /^[^*?[\\]+$/.test(input) ? input : undefined
  )),
  maxBacklog: Schema.optional(F.whole(1)),
  lockExpiration: Schema.optional(F.duration("from 100 millis to a day", (millis) => millis >= 100 && millis <= DAY)),
  pollInterval: Schema.optional(F.finiteDuration),
  timeToLive: Schema.optional(F.finiteDuration),
  failedTimeToLive: Schema.optional(F.positiveDuration)
})

const storeError = (error: unknown): PersistedQueue.PersistedQueueError =>
  error instanceof PersistedQueue.PersistedQueueError ? error : new PersistedQueue.PersistedQueueError({
    message: "The job store cannot use Redis",
    cause: error instanceof Redis.RedisError ? error.cause : error
  })

const notesIn = ({ insist, redis }: Outages, prefix: Effect.Effect<string, unknown>): Notes => {
  const keyOf = (queue: string, id: string) => Effect.map(prefix, (prefix) => `${prefix}${noteKey(queue, id)}:note`)
  // A job whose note is lost looks as if it had lost its process.
  const write = (command: string, queue: string, id: string, ...args: Array<string>) =>
    Effect.flatMap(keyOf(queue, id), (key) => insist(redis.send(command, key, ...args)))
  return {
    shared: true,
    get: (queue, id) =>
      keyOf(queue, id).pipe(
        Effect.flatMap((key) => redis.send<string | null>("GET", key)),
        Effect.map((text) => text === null ? undefined : JSON.parse(text) as Note)
      ),
    set: (queue, id, note) =>
      Effect.flatMap(Clock.currentTimeMillis, (now) => {
        const millis = Math.min(Math.ceil(note.notBefore - now) + NOTE_MILLIS, Number.MAX_SAFE_INTEGER)
        return write("SET", queue, id, JSON.stringify(note), "PX", `${millis}`)
      }),
    remove: (queue, id) => write("DEL", queue, id)
  }
}

/** Effect's Redis store, with its keys and records unchanged, and with notes, a bound on the backlog and Cluster support. */
export const makeRedis: (
  options: RedisOptions
) => Effect.Effect<Factory, never, Redis.Redis | Scope.Scope> = Effect
  .fnUntraced(function*(input) {
    const options = yield* check("the jobs' Redis store", redisOptions, input)
    const { lockExpiration = 30_000, maxBacklog = 1_000_000, pollInterval = 1000, prefix: plain = "effectq:" } = options
    const redis = yield* Redis.Redis
    // The store opens later, and must close after `outages` has stopped waiting for Redis.
    const scope = yield* Scope.fork(yield* Effect.scope)
    const outages = yield* makeOutages(redis, lockExpiration, pollInterval)
    const storeAt = (prefix: string) =>
      PersistedQueue.makeStoreRedis({ prefix, pollInterval, lockExpiration, lockRefreshInterval: lockExpiration / 6 })
        .pipe(Effect.provideService(Redis.Redis, outages.redis), Scope.provide(scope))
    const context = yield* Effect.context<Redis.Redis | Scope.Scope>()
    // Redis may be down now, so it is asked on first use whether it is a Cluster.
    const opened = yield* Effect.cachedWithTTL(
      Effect.flatMap(
        usablePrefix(redis, plain),
        (prefix) => Effect.map(Effect.setContext(storeAt(prefix), context), (store) => ({ prefix, store }))
      ),
      (exit) => Exit.isSuccess(exit) ? Duration.infinity : Duration.zero
    ).pipe(Effect.map(Effect.mapError(storeError)))
    const adopted = new Set<string>()
    const offering = new Map<string, number>()

    const store: Store = {
      offer: Effect.fnUntraced(
        function*(job) {
          const { name } = job
          const { prefix, store } = yield* opened
          // This process's offers that are under way count too, or a burst of them would all find room.
          const ahead = offering.get(name) ?? 0
          offering.set(name, ahead + 1)
          yield* Effect.addFinalizer(() => Effect.sync(() => offering.set(name, offering.get(name)! - 1)))
          const [due, delayed] = yield* Effect.all([
            redis.send<number>("LLEN", `${prefix}${name}`),
            redis.send<number>("ZCARD", `${prefix}${name}:delayed`)
          ], { concurrency: 2 })
          if (due + delayed + ahead >= maxBacklog) return yield* backlogFull(name, maxBacklog)
          yield* store.offer(job)
        },
        Effect.scoped,
        Effect.mapError(storeError)
      ),
      take: Effect.fnUntraced(function*(request) {
        const { name } = request
        const { prefix, store } = yield* opened
        // An alias from `makeSweep` is not a string. It takes no job, and cannot wait.
        if (prefix !== plain && typeof name === "string" && !adopted.has(name)) {
          yield* Effect.mapError(adoptStranded(redis, store, plain, name), storeError)
          adopted.add(name)
        }
        return yield* store.take(request)
      }),
      cleanup: (retention) => Effect.flatMap(opened, ({ store }) => store.cleanup(retention))
    }
    const factory = yield* makeFactory(store, {
      interval: "1 hour",
      timeToLive: options.timeToLive ?? 30 * DAY,
      failedTimeToLive: options.failedTimeToLive ?? 30 * DAY
    })
    const notes = notesIn(outages, Effect.map(opened, ({ prefix }) => prefix))
    return withNotes({ make: (queue) => Effect.andThen(checkName(queue.name), factory.make(queue)) }, notes)
  })
