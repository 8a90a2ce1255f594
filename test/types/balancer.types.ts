import { type Cause, Effect, type Scope, Stream } from "effect"
import { Balancer, type Bulkhead, type CircuitBreaker } from "effect-bulkhead"
import { exactly, streams } from "./exactly.ts"

declare const query: (url: string) => Effect.Effect<number, "down", "Db">
const members = { a: "http://a", b: "http://b" }

type Own = "down" | Balancer.BalancerError<"search">
type Full = Bulkhead.BulkheadError<`search/${string}`>
type Open = CircuitBreaker.CircuitBreakerError<`search/${string}`>

export const types = Effect.gen(function*() {
  exactly<void, never, Scope.Scope>()(Effect.asVoid(Balancer.make({ name: "search", members })))
  const bare = yield* Balancer.make({ name: "search", members, retry: { times: 2 } })
  exactly<number, Own, "Db">()(bare.run(query))
  exactly<number, Own, "Db">()(bare.with({ key: "a", idempotent: true }).run(query))
  exactly<number, Own | Cause.TimeoutError, "Db">()(bare.with({ timeout: "1 second" }).run(query))
  exactly<void>()(bare.setMembers({ c: "http://c" }))
  // @ts-expect-error A member is a string here.
  bare.setMembers({ c: 1 })

  const timed = yield* Balancer.make({ name: "search", members, deadline: "1 second" })
  exactly<number, Own | Cause.TimeoutError, "Db">()(timed.run(query))

  const each = { timeout: "1 second", bulkhead: { limit: 8 }, breaker: {} } as const
  const full = yield* Balancer.make({ name: "search", members, each })
  exactly<number, Own | Full | Open | Cause.TimeoutError, "Db">()(full.run(query))
  streams<number, Own | Full | Open | Cause.TimeoutError, "Db">()(full.stream((url) => Stream.fromEffect(query(url))))

  const sized = yield* Balancer.make({ name: "search", members, each: (url) => ({ bulkhead: { limit: url.length } }) })
  exactly<number, Own | Full, "Db">()(sized.run(query))

  const mixed = yield* Balancer.make({
    name: "search",
    members,
    each: (_, name) => name === "a" ? { breaker: {} } : { timeout: "1 second" }
  })
  exactly<number, Own | Open | Cause.TimeoutError, "Db">()(mixed.run(query))

  // @ts-expect-error A misspelt option.
  yield* Balancer.make({ name: "search", members, each: { bulkhead: { limit: 8, queu: {} } } })
  // @ts-expect-error A retry is for the balancer, not for a member.
  yield* Balancer.make({ name: "search", members, each: { timeout: "1 second", retry: {} } })
})
