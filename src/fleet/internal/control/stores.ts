import type * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Redis from "effect/persistence/Redis"
import { pause } from "../../../internal/runtime/background.ts"

// The store keeps one text for the whole fleet, and knows nothing of what it says.

export interface Request {
  /** The latest revision that the process has seen, or 0. Any new one is higher, even after a loss of data. */
  readonly known: number
  /** Replaces the text, if the store's revision is `over`. */
  readonly write?: { readonly over: number; readonly text: string }
}

export interface Reply {
  /** 0 if nothing is stored. */
  readonly revision: number
  /** Milliseconds on the store's clock. */
  readonly now: number
  /** Empty if `revision` is the known one. */
  readonly text: string
  readonly written: boolean
}

export interface ControlStore {
  /** Atomic. It fails with words for an operator, and has no time limit of its own. */
  readonly exchange: (request: Request) => Effect.Effect<Reply, string>
  /** Waits until it is worth asking for a revision other than `known`. */
  readonly awaitNews: (known: number) => Effect.Effect<void>
}

export const memoryControls = (clock: Clock.Clock): ControlStore => {
  let stored = { revision: 0, text: "", replaced: Latch.makeUnsafe() }
  return {
    exchange: ({ known, write }) =>
      Effect.sync(() => {
        const { replaced, revision } = stored
        const written = write?.over === revision
        if (written) {
          stored = { revision: Math.max(revision, known) + 1, text: write.text, replaced: Latch.makeUnsafe() }
        }
        const text = stored.revision === known ? "" : stored.text
        const reply = { revision: stored.revision, now: clock.currentTimeMillisUnsafe(), text, written }
        if (written) replaced.openUnsafe()
        return reply
      }),
    awaitNews: (known) => Effect.suspend(() => stored.revision === known ? stored.replaced.await : Effect.void)
  }
}

/** A stored format, listed in docs/redis.md. */
const KEY = "effect-bulkhead:v1:control"

/** Asking needs no connection of its own, and unlike a published message it cannot be missed. */
export const POLL = 200

const script = Redis.script(({ known, write }: Request) => [KEY, known, write?.over ?? -1, write?.text ?? ""], {
  numberOfKeys: 1,
  lua: `
local key, known, over = KEYS[1], tonumber(ARGV[1]), tonumber(ARGV[2])
local time = redis.call("TIME")
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local revision = tonumber(redis.call("HGET", key, "revision")) or 0
local written = revision == over
if written then
  revision = math.max(revision + 1, known + 1, now)
  redis.call("HSET", key, "revision", string.format("%d", revision), "document", ARGV[3])
end
return { revision, now, revision ~= known and redis.call("HGET", key, "document") or "", written and 1 or 0 }
`
}).withReturnType<readonly [revision: number, now: number, text: string, written: number]>()

export const redisControls = (
  redis: Redis.Redis["Service"],
  describe: (error: Redis.RedisError) => string
): ControlStore => {
  const run = redis.eval(script)
  return {
    exchange: (request) =>
      Effect.mapBoth(run(request), {
        onFailure: describe,
        onSuccess: ([revision, now, text, written]) => ({ revision, now, text, written: written === 1 })
      }),
    awaitNews: () => pause(POLL)
  }
}
