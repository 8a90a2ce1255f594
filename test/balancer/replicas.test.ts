import { assert, it } from "@effect/vitest"
import { Effect } from "effect"
import { Balancer } from "effect-bulkhead"
import { FetchHttpClient, HttpClient } from "effect/http"
import type * as Http from "node:http"
import { upstream } from "../http/support.ts"
import { seeded } from "./support.ts"

const sicknesses: Record<string, (response: Http.ServerResponse) => unknown> = {
  "answers 503": (response) => response.writeHead(503).end(),
  "answers 429 and asks for a minute": (response) => response.writeHead(429, { "retry-after": "60" }).end(),
  "drops the connection": (response) => response.destroy(),
  "hangs": () => {},
  "is not listening": () => {}
}

it.live.each(Object.keys(sicknesses))(
  "of three replicas one %s, and all 150 calls succeed",
  (sickness) =>
    seeded(Effect.gen(function*() {
      const sick = yield* upstream(sicknesses[sickness])
      const [b, c] = yield* Effect.replicateEffect(upstream((response) => response.end("found")), 2)
      yield* sick.setListening(sickness !== "is not listening")
      const client = HttpClient.filterStatusOk(yield* HttpClient.HttpClient)
      const replicas = yield* Balancer.make({
        name: "search",
        members: { a: sick.url, b: b.url, c: c.url },
        each: { timeout: "1 second", bulkhead: { limit: 8 }, breaker: {} },
        retry: { times: 2 },
        idempotent: true
      })
      const query = replicas.run((url) => Effect.flatMap(client.get(url), (response) => response.text))
      const answers = yield* Effect.replicateEffect(query, 150, { concurrency: 6 })
      assert.deepStrictEqual(answers, Array(150).fill("found"))
      assert.isBelow(sick.requests, 25)
    })).pipe(Effect.provide(FetchHttpClient.layer))
)
