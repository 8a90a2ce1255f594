import { assert, describe, it } from "@effect/vitest"
import { Effect } from "effect"
import { Dependency } from "effect-bulkhead"
import { ServerPolicy } from "effect-bulkhead/http"
import { HttpRouter, HttpServerResponse } from "effect/http"
import { burn, burst, untilRefused } from "./load.ts"
import { serve } from "./support.ts"

class Limited extends Dependency.Service<Limited>()("limited", { bulkhead: { limit: 4 } }) {}

class Shedding extends Dependency.Service<Shedding>()("shedding", { shed: {} }) {}

const ok = HttpServerResponse.text("ok")

const route = <R>(
  protect: (handler: Effect.Effect<typeof ok>) => Effect.Effect<typeof ok, never, R>,
  work: Effect.Effect<void>
) => HttpRouter.add("GET", "/", protect(Effect.as(work, ok)))

describe.each(["open", "new"] as const)("on %s connections", (connections) => {
  it.live.each(
    [
      ["never wait", Effect.sync(() => burn(10))],
      ["wait only for a promise", Effect.promise(async () => (await Promise.resolve(), burn(10)))]
    ] as const
  )("a route's limit engages for handlers that %s", ([, work]) =>
    Effect.gen(function*() {
      const statuses = yield* burst(yield* serve(route(ServerPolicy.protect(Limited), work)), 50, connections)
      assert.sameMembers([...new Set(statuses)], [200, 503])
    }).pipe(Effect.provide(Limited.layer)))

  it.live("a burst far beyond the limit is served whole by a quick handler", () =>
    Effect.gen(function*() {
      const statuses = yield* burst(yield* serve(route(ServerPolicy.protect(Limited), Effect.void)), 100, connections)
      assert.deepStrictEqual([...new Set(statuses)], [200])
    }).pipe(Effect.provide(Limited.layer)))
})

it.live("an overloaded route with shed answers 503 with Retry-After", () =>
  Effect.gen(function*() {
    const url = yield* serve(route(ServerPolicy.protect(Shedding), Effect.sync(() => burn(10))))
    assert.strictEqual((yield* untilRefused(url)).headers["retry-after"], "1")
  }).pipe(Effect.provide(Shedding.layer)))
