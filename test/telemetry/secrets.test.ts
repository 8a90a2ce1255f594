import { assert, it } from "@effect/vitest"
import { Cause, Effect, Fiber, Layer, Logger, Metric, Schema } from "effect"
import { Dependency, Guard, Status, Work } from "effect-bulkhead"
import { Jobs } from "effect-bulkhead/workers"
import { HttpClient, HttpClientResponse } from "effect/http"
import { start } from "../support.ts"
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
  ["a URL that has spaces, quotes and lines", new Error(`Bad URL: ${url} "a"\nb&key=SECRET`)],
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

it.effect("hiding a query leaves the error's stack and its cause in the log", () =>
  logged((log) =>
    Effect.gen(function*() {
      const error = new Error(`No answer from ${url}`, { cause: new Error("connection reset") })
      const jobs = yield* make(yield* limitOf(1), () => Effect.fail(error), { maxAttempts: 1 })
      yield* jobs.offer(1)
      yield* pass(1000)
      assertSafe(log(), "secrets.test.ts", "connection reset")
    }).pipe(Effect.provide(Jobs.layerMemory))
  ))

it.effect("a defect of abandoned work, of onLate or of a guard is logged with only the host of its URL", () =>
  logged((log) =>
    Effect.gen(function*() {
      const fail = (): never => {
        throw new Error(`No answer from ${url}`)
      }
      const Probe = Guard.define("probe", {
        reasons: {},
        make: () => ({ decide: () => Guard.admit(), gauges: { depth: fail }, problems: () => [`It is slow at ${url}`] })
      })
      class Api extends Dependency.Service<Api>()("api", { guards: [Probe()] }) {}
      const context = yield* Layer.build(Api.layer)
      let end = () => {}
      const work = Work.promise(() => new Promise<void>((resolve) => end = resolve).then(fail))
      yield* Fiber.interrupt(yield* start(Effect.provide(Api.with({ onLate: () => Effect.sync(fail) })(work), context)))
      end()
      yield* pass(1)
      assertSafe(JSON.stringify(yield* Status.snapshot), "is slow")
      assertSafe(log(), "died after it was interrupted", "The onLate of a call", "threw")
    })
  ))

it.effect.each([
  [`(GET ${url}).`, `(GET ${shown}).`],
  ["postgres://app:p@ss@db:5432/shop and redis://:pass@[::1]:6379", "postgres://db:5432/… and redis://[::1]:6379"],
  ["amqp://app:pa/ss@broker/jobs", "amqp://…"],
  ["https://api.example/key, then https://api.example.", "https://api.example/…, then https://api.example."],
  ["https://api.example?key=1, then https://api.example.", "https://api.example/…."],
  ["(POST https://h/hook?channel=new orders&token=SECRET)", "(POST https://h/…)"],
  [`(POST https://h/hook?f={"a":1}&token=SECRET)`, "(POST https://h/…)"],
  ["(POST https://h/hook?text=<b>Your code</b>\nis SECRET)", "(POST https://h/…)"],
  ["https://h/hook?next=a https://b&token=SECRET", "https://h/…"],
  [`https://h/new orders/"a"/SECRET failed: reset`, "https://h/… failed: reset"],
  ["postgres://app:my SECRET@db/shop is down", "postgres://… is down"],
  [`redis://:SE"CRET@cache:6379 said code=5`, "redis://cache:6379 said code=5"],
  [`{"url":"https://h/SECRET","status":500}`, `{"url":"https://h/…","status":500}`],
  [String.raw`{"url":"https:\/\/h\/SECRET"}`, String.raw`{"url":"https:\/\/h/…"}`],
  [`Invalid URL: /hooks?the channel="a b"&token=SECRET`, "Invalid URL: /hooks?…"],
  ["Invalid URL: /hooks?token=abc&id=1", "Invalid URL: /hooks?…"],
  ["Is file:///app/main.js there? Try a=b", "Is file:///app/main.js there? Try a=b"]
])("the status shows the error %j as %j", ([message, expected]) =>
  logged(() =>
    Effect.gen(function*() {
      class Api extends Dependency.Service<Api>()("api", {}) {}
      yield* Effect.provide(Effect.flip(Api.protect(Effect.fail(new Error(message)))), yield* Layer.build(Api.layer))
      assert.strictEqual((yield* Status.snapshot).compartments[0].lastError!.message, `Error: ${expected}`)
    })
  ))
