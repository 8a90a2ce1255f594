import { assert, it } from "@effect/vitest"
import { Cause, Effect, Logger, Metric, Schema } from "effect"
import { Jobs } from "effect-bulkhead/workers"
import { HttpClient, HttpClientResponse } from "effect/http"
import { limitOf, make, pass } from "../workers/jobsSupport.ts"

const url = "https://ann:SECRET@hooks.example:8443/T1/SECRET?token=SECRET#SECRET"
const shown = "https://hooks.example:8443/…"

/** Runs a test with its own status, and gives it all that has been logged, as JSON. */
const logged = <A, E, R>(test: (log: () => string) => Effect.Effect<A, E, R>) => {
  const lines: Array<string> = []
  return test(() => lines.join("\n")).pipe(
    Effect.provideService(Metric.MetricRegistry, new Map()),
    Effect.provide(Logger.layer([Logger.map(Logger.formatJson, (line) => lines.push(line))]))
  )
}

const assertSafe = (text: string, ...parts: Array<string>) => {
  assert.notInclude(text, "SECRET")
  for (const part of [shown, ...parts]) assert.include(text, part)
}

it.effect("a failed job logs only the host of its URL, and onState gets the error whole", () =>
  logged((log) =>
    Effect.gen(function*() {
      const client = HttpClient.filterStatusOk(
        HttpClient.make((request) =>
          Effect.succeed(HttpClientResponse.fromWeb(request, new Response("", { status: 500 })))
        )
      )
      let told = ""
      const jobs = yield* Jobs.make({
        name: "outbox",
        schema: Schema.String,
        bulkhead: yield* limitOf(1),
        maxAttempts: 2,
        run: (url) => client.post(url),
        onState: (state) => Effect.sync(() => state._tag === "Failed" && (told = Cause.pretty(state.cause)))
      })
      yield* jobs.offer(url)
      yield* pass(60_000)
      assertSafe(log(), "attempt 1 of 2", "attempt 2 of 2", `(500 POST ${shown})`)
      assert.include(told, "/T1/SECRET")
    }).pipe(Effect.provide(Jobs.layerMemory))
  ))

it.effect.each<[string, unknown]>([
  ["a string", `could not reach ${url}`],
  ["an object", { url }],
  ["the cause of an error", new Error("no delivery", { cause: new TypeError(`Bad URL: ${url}`) })]
])("so does a job that fails with %s", ([, error]) =>
  logged((log) =>
    Effect.gen(function*() {
      const jobs = yield* make(yield* limitOf(1), () => Effect.fail(error), { maxAttempts: 1 })
      yield* jobs.offer(1)
      yield* pass(1000)
      assertSafe(log())
    }).pipe(Effect.provide(Jobs.layerMemory))
  ))
