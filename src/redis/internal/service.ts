import * as Effect from "effect/Effect"
import * as Redis from "effect/persistence/Redis"
import type * as Scope from "effect/Scope"
import { createHash } from "node:crypto"
import type { Command } from "./Connection.ts"
import { Reserved, subscribe } from "./dedicated.ts"
import { route } from "./route.ts"
import type { Settings } from "./settings.ts"
import { Topology } from "./Topology.ts"

type Service = Redis.Redis["Service"]

/** A `RedisError` has no message of its own, so a log of it would not say what happened. */
const redisError = (cause: unknown): Redis.RedisError =>
  Object.assign(new Redis.RedisError({ cause }), { message: cause instanceof Error ? cause.message : String(cause) })

const sendWith =
  (run: (command: Command, signal: AbortSignal) => Promise<unknown>): Service["send"] => <A>(...command: Command) =>
    Effect.tryPromise({
      try: (signal) => run(command, signal) as Promise<A>,
      catch: redisError
    })

/** Effect's own `eval` loads a script with a command that has no key, which a Cluster would give to the wrong node. */
const evalWith = (send: Service["send"]): Service["eval"] => (script) => {
  const sha = createHash("sha1").update(script.lua).digest("hex")
  return (...params) => {
    const args = [script.numberOfKeys(...params), ...script.params(...params)].map(String)
    return Effect.catchIf(
      send("EVALSHA", sha, ...args),
      ({ cause }) => String(cause).includes("NOSCRIPT"),
      () => send("EVAL", script.lua, ...args)
    )
  }
}

export const makeService: (settings: Settings) => Effect.Effect<Service, never, Scope.Scope> = Effect.fnUntraced(
  function*(settings) {
    const topology = new Topology(settings)
    yield* Effect.addFinalizer(() => Effect.sync(() => topology.close()))
    // One try, so that the handshakes do not count against the time limit of the first command.
    yield* Effect.ignore(Effect.tryPromise(() => topology.connect()))
    const redis = yield* Redis.make({
      send: sendWith((command, signal) => route(topology, command, signal)),
      connect: Effect.sync(() => {
        const reserved = new Reserved(topology)
        const send = sendWith((command, signal) => reserved.send(command, signal))
        return { send, close: Effect.sync(() => reserved.close()) }
      }),
      subscribe: Effect.fnUntraced(function*(channel, onMessage) {
        const signal = yield* Effect.abortSignal
        yield* Effect.promise(() => subscribe(topology, channel, (message) => onMessage({ channel, message }), signal))
        return Effect.never
      })
    })
    return {
      ...redis,
      eval: evalWith(redis.send),
      reserve: Effect.map(redis.reserve, ({ send }) => ({ send, eval: evalWith(send) }))
    }
  }
)
