import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Redis from "effect/persistence/Redis"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import { safeText } from "../../../../internal/runtime/secrets.ts"
import { OnClaimLost } from "../Endings.ts"
import { FAILING_MILLIS } from "../telemetry.ts"

type Service = Redis.Redis["Service"]
type Command<A> = Effect.Effect<A, Redis.RedisError>

/** How often a process with something to tell Redis tries to reach it. */
const RETRY_MILLIS = 250

/** How long the owner of a lapsed lock has to renew it or to end its job. */
const GRACE_MILLIS = 2000

/** Effect does not export its store's scripts, so each is known by a piece of its text. Any other runs unchanged. */
const SCRIPTS = {
  settle: `redis.call("DEL", key_lock)`,
  renew: `redis.call("SET", key_lock, 1, "PX", ttl)`,
  claim: `redis.call("SET", key_lock, 1, "PX", pttl)`,
  sweep: `redis.call("EXISTS", key_lock)`
}

const anyLockLapsed = Redis.script((pending: unknown, owners: unknown) => [pending, owners], {
  numberOfKeys: 2,
  lua: `
for _, id in ipairs(redis.call("HKEYS", KEYS[1])) do
  local lock = redis.call("HGET", KEYS[2], id)
  if not lock or redis.call("EXISTS", lock) == 0 then return 1 end
end
return 0`
}).withReturnType<number>()

export interface Outages {
  /** Sends a command that is safe to repeat until Redis takes it, or gives `undefined` once the Scope has closed. */
  readonly insist: <A>(command: Command<A>) => Effect.Effect<A | undefined>
  /** The service to give to Effect's store. */
  readonly redis: Service
}

/**
 * Carries Effect's Redis store through an outage. By itself, that store gives up on a job's result when the lock runs
 * out and not before, takes jobs from owners that are just reconnecting, and logs every failed poll.
 */
export const makeOutages: (
  redis: Service,
  lockExpiration: number,
  pollInterval: number
) => Effect.Effect<Outages, never, Scope.Scope> = Effect.fnUntraced(function*(redis, lockExpiration, pollInterval) {
  const closed = Latch.makeUnsafe()
  yield* Effect.addFinalizer(() => closed.open)
  const pace = Schedule.spaced(Math.min(RETRY_MILLIS, lockExpiration / 12))
  const grace = Math.min(GRACE_MILLIS, lockExpiration / 3)
  let quietUntil = -Infinity

  const logOnce = ({ cause }: Redis.RedisError) =>
    Effect.flatMap(Clock.currentTimeMillis, (now) => {
      const isNew = now >= quietUntil && !closed.isOpen()
      quietUntil = now + pollInterval + FAILING_MILLIS
      const reason = cause instanceof Error ? cause.message || cause.name : String(cause)
      return isNew ? Effect.logWarning(`Jobs are waiting for Redis: ${safeText(reason)}`) : Effect.void
    })

  const insist: Outages["insist"] = (command) =>
    Effect.catch(command, () =>
      Effect.raceFirst(
        Effect.as(closed.await, undefined),
        Effect.orDie(Effect.retry(Effect.tapError(command, logOnce), pace))
      ))

  // Only `Jobs` insists. Nothing could interrupt a plain `take` that did, so its program could not shut down.
  const settle = (command: Command<unknown>) =>
    Effect.flatMap(
      OnClaimLost,
      (onLost) =>
        onLost === undefined ? command : Effect.map(insist(command), (reply) => reply === 0 ? onLost() : undefined)
    )

  const sweep = (command: Command<unknown>, params: ReadonlyArray<unknown>) => {
    const key = (ending: string) => params.find((param) => String(param).endsWith(ending))
    return Effect.flatMap(
      redis.eval(anyLockLapsed)(key(":pending"), key(":owners")),
      (lapsed) => lapsed === 1 ? Effect.delay(command, grace) : Effect.void
    )
  }

  const claim = (command: Command<unknown>) => Effect.catch(command, (error) => Effect.as(logOnce(error), null))

  const wrappers = { settle, renew: insist, claim, sweep }
  const evaluate: Service["eval"] = (script) => {
    const run = redis.eval(script)
    const kind = (Object.keys(SCRIPTS) as Array<keyof typeof SCRIPTS>).find((key) => script.lua.includes(SCRIPTS[key]))
    // The locks to renew can change between two tries, so the parameters are read anew.
    return kind === undefined ? run : (...params) => wrappers[kind](Effect.suspend(() => run(...params)), params)
  }
  return { insist, redis: { ...redis, eval: evaluate } }
})
