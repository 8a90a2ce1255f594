import { Clock, Context, Duration, Effect, Fiber, Layer } from "effect"
import { Dependency, RateLimit } from "effect-bulkhead"
import { AiError } from "effect/ai"
import { SqlError } from "effect/sql"
import { TestClock } from "effect/testing"
import { start } from "../support.ts"

/** The service of a dependency that lasts for the Scope. */
export const dependency = <const O extends Dependency.Options>(options: O, name = "api") => {
  const Api = Dependency.Service<"api">()(name, options as {})
  return Effect.map(
    Layer.build(Layer.provide(Api.layer, RateLimit.layerMemory)),
    (context) => Context.get(context, Api) as unknown as Dependency.Shape<string, O>
  )
}

/** Work whose attempts go as given, the last one over and over. `starts` has the time of each. */
export const inTurn = <A = unknown>(...attempts: Array<Effect.Effect<A, unknown>>) => {
  const starts: Array<number> = []
  const work = Effect.flatMap(
    Clock.currentTimeMillis,
    (now) => attempts[Math.min(starts.push(now), attempts.length) - 1]
  )
  return { work, starts }
}

/** Lets time pass in steps, and every promise settle between them. */
export const pass = (millis: number, step = millis) =>
  Effect.gen(function*() {
    const settle = Effect.promise(() => new Promise((resolve) => setImmediate(resolve)))
    yield* settle
    for (let passed = 0; passed < millis; passed += step) yield* Effect.andThen(TestClock.adjust(step), settle)
  })

/** Runs an effect to its end, moving the clock a second at a time for as long as it takes. */
export const finished = Effect.fnUntraced(function*<A, E, R>(effect: Effect.Effect<A, E, R>) {
  const fiber = yield* start(effect)
  for (let seconds = 0; fiber.pollUnsafe() === undefined; seconds++) {
    if (seconds === 200) return yield* Effect.die(new Error("It never ends"))
    yield* pass(1000)
  }
  return yield* Fiber.join(fiber)
})

export const networkError = (code: string, syscall?: string) => Object.assign(new Error(code), { code, syscall })

export const refused = networkError("ECONNREFUSED", "connect")

export const reset = networkError("ECONNRESET", "read")

export const duplicateKey = new SqlError.SqlError({
  reason: new SqlError.UniqueViolation({ cause: "23505", constraint: "orders_pkey" })
})

export const tooManyRequests = (retryAfter?: number) =>
  AiError.make({
    module: "OpenAi",
    method: "generateText",
    reason: new AiError.RateLimitError(retryAfter === undefined ? {} : { retryAfter: Duration.millis(retryAfter) })
  })
