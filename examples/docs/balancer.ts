import { Effect } from "effect"
import { Balancer } from "effect-bulkhead"

const query = (url: string) => Effect.succeed(`results from ${url}`)

const program = Effect.gen(function*() {
  // #region replicas
  const replicas = yield* Balancer.make({
    name: "search",
    members: { a: "http://search-a", b: "http://search-b" },
    each: { timeout: "1 second", bulkhead: { limit: 8 }, breaker: {} },
    retry: { times: 2 },
    idempotent: true
  })
  const results = yield* replicas.run((url) => query(url))
  // #endregion

  // #region members
  yield* replicas.setMembers({ b: "http://search-b", c: "http://search-c" })
  // #endregion
  console.log(results)
})

await Effect.runPromise(Effect.scoped(program))
