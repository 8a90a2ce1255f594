import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import { RateLimiter } from "effect/persistence/RateLimiter"
import { clockOf, nowOn } from "../../runtime/clock.ts"
import type { OpenAccount } from "./Account.ts"
import { Ledger } from "./Ledger.ts"

/** Where rate limits of one name share their quotas. Its contents are private to this package. */
export class Store extends Context.Service<Store, { readonly open: unknown }>()("effect-bulkhead/RateLimit/Store") {}

export const storeIn = (context: Context.Context<never>): OpenAccount | undefined =>
  Option.getOrUndefined(Context.getOption(context, Store))?.open as OpenAccount | undefined

/** For a rate limit that was given no store. A balancer gives its members one that outlasts them. */
export const Unshared: Context.Reference<OpenAccount> = Context.Reference("effect-bulkhead/RateLimit/Unshared", {
  defaultValue: (): OpenAccount => (holder) => new Ledger().open(holder)
})

const MIN_SWEEP = 64

/** It forgets idle names each time that their number has doubled. */
export const memoryStore = (): OpenAccount => {
  const ledgers = new Map<string, Ledger>()
  let sweepAt = MIN_SWEEP
  return (holder, fiber) => {
    if (ledgers.size >= sweepAt) {
      const now = nowOn(clockOf(fiber))
      for (const [name, ledger] of ledgers) if (ledger.isIdle(now)) ledgers.delete(name)
      sweepAt = Math.max(MIN_SWEEP, ledgers.size * 2)
    }
    const ledger = ledgers.get(holder.name) ?? new Ledger()
    ledgers.set(holder.name, ledger)
    return ledger.open(holder)
  }
}

/** Whether Effect's own `RateLimiter` is provided over a store outside this process, which cannot answer at once. */
export const hasRemoteLimiter = (context: Context.Context<never>): boolean =>
  Option.exists(Context.getOption(context, RateLimiter), (limiter) => {
    const asking = Effect.runFork(limiter.consume({ key: "effect-bulkhead", limit: 1, window: 1, tokens: 0 }))
    const isLocal = asking.pollUnsafe()?._tag === "Success"
    asking.interruptUnsafe()
    return !isLocal
  })
