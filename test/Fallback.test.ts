import { assert, describe, it } from "@effect/vitest"
import { Data, Deferred, Duration, Effect, Fiber, Random } from "effect"
import { Fallback, Work } from "effect-bulkhead"
import { TestClock } from "effect/testing"
import { duplicateKey } from "./errors/support.ts"
import { resultOf, start } from "./support.ts"

class Down extends Data.TaggedError("Down") {}
class Gone extends Data.TaggedError("Gone") {}

const endings: Array<Effect.Effect<void, Down | Gone>> = [
  Effect.void,
  Effect.fail(new Down()),
  Effect.fail(new Gone()),
  Effect.die("bug"),
  Effect.interrupt
]
const answer = () => Effect.fail("answered")

it.effect("each fallback answers what it matches, and never a defect or an interruption", () =>
  Effect.gen(function*() {
    const results = (fallback: (work: Effect.Effect<void, Down | Gone>) => Effect.Effect<unknown, unknown>) =>
      Effect.map(Effect.forEach(endings, (ending) => resultOf(fallback(ending))), (all) => all.join(" "))
    assert.strictEqual(
      yield* results(Fallback.when((e) => e instanceof Gone, answer)),
      "ok Down answered died interrupted"
    )
    assert.strictEqual(yield* results(Fallback.tag("Down", answer)), "ok answered Gone died interrupted")
    assert.strictEqual(yield* results(Fallback.tag(["Down", "Gone"], answer)), "ok answered answered died interrupted")
    assert.strictEqual(yield* results(Fallback.always(answer)), "ok answered answered died interrupted")
  }))

describe("lastGood", () => {
  const down = Effect.fail(new Down())

  it.effect("serves a key's last answer as stale, with its age, until maxAge", () =>
    Effect.gen(function*() {
      const lastGood = yield* Fallback.lastGood<number>({ maxEntries: 5, maxAge: 1000 })
      yield* lastGood("a")(Effect.succeed(1))
      assert.deepStrictEqual(yield* lastGood("a")(Effect.succeed(2)), { _tag: "Fresh", value: 2 })
      yield* TestClock.adjust(1000)
      assert.deepStrictEqual(yield* lastGood("a")(down), { _tag: "Stale", value: 2, age: Duration.millis(1000) })
      assert.strictEqual(yield* resultOf(lastGood("b")(down)), "Down")
      yield* TestClock.adjust(1)
      assert.strictEqual(yield* resultOf(lastGood("a")(down)), "Down")
    }))

  it.effect("forgets the key answered longest ago, and answers only what `when` accepts", () =>
    Effect.gen(function*() {
      const lastGood = yield* Fallback.lastGood<void>({ maxEntries: 2, maxAge: 1000, when: (e) => e instanceof Down })
      for (const key of ["a", "b", "a", "c"]) yield* lastGood(key)(Effect.void)
      assert.deepStrictEqual(yield* Effect.forEach(["a", "b", "c"], (key) => resultOf(lastGood(key)(down))), [
        "ok",
        "Down",
        "ok"
      ])
      assert.strictEqual(yield* resultOf(lastGood("a")(new Gone())), "Gone")
    }))

  /** One key's memory. `stale` is what an outage would be answered with, and `begin` starts a read that the test ends. */
  const memory = Effect.fnUntraced(function*(options?: Partial<Fallback.LastGoodOptions>) {
    const lastGood = yield* Fallback.lastGood<number>({ maxEntries: 5, maxAge: "1 hour", ...options })
    const read = (work: Effect.Effect<number, unknown>) => resultOf(lastGood("a")(work))
    const stale = Effect.match(lastGood("a")(down), { onSuccess: ({ value }) => value, onFailure: () => undefined })
    const begin = Effect.gen(function*() {
      const ending = yield* Deferred.make<number, unknown>()
      const caller = yield* start(read(Deferred.await(ending)))
      return (work: Effect.Effect<number, unknown>) =>
        Effect.andThen(Deferred.complete(ending, work), Fiber.join(caller))
    })
    return { lastGood, read, stale, begin }
  })
  const when = (error: unknown) => !(error instanceof Gone)
  const thrown = Work.tryPromise(() => Promise.reject(new Gone()))

  it.effect.each<[string, Partial<Fallback.LastGoodOptions>, Effect.Effect<never, unknown>]>([
    ["that `when` keeps out", { when }, Effect.fail(new Gone())],
    ["that a promise threw, and `when` keeps out", { when }, thrown],
    ["by its classify", { classify: (error) => when(error) ? undefined : "answer" }, thrown],
    ["by the built-in verdicts", {}, Effect.fail(duplicateKey)]
  ])(
    "passes on an answer %s, and serves nothing in the outage after it",
    ([, options, forbidden]) =>
      Effect.gen(function*() {
        const { read, stale } = yield* memory(options)
        yield* read(Effect.succeed(1))
        assert.notStrictEqual(yield* read(forbidden), "ok")
        assert.isUndefined(yield* stale)
        yield* read(Effect.succeed(2))
        assert.strictEqual(yield* stale, 2)
      })
  )

  it.effect("keeps its value through a timeout that `when` does not answer", () =>
    Effect.gen(function*() {
      const { read, stale } = yield* memory({ when: (error) => error instanceof Down })
      yield* read(Effect.succeed(1))
      assert.strictEqual(yield* read(Effect.timeout(Effect.never, 0)), "TimeoutError")
      assert.strictEqual(yield* stale, 1)
    }))

  it.effect("`forget` drops one key, and a read that was running cannot bring it back", () =>
    Effect.gen(function*() {
      const { begin, lastGood, read, stale } = yield* memory()
      yield* Effect.all([read(Effect.succeed(1)), lastGood("b")(Effect.succeed(2))])
      const end = yield* begin
      yield* lastGood.forget("a")
      assert.strictEqual(yield* end(Effect.succeed(1)), "ok")
      assert.isUndefined(yield* stale)
      assert.strictEqual((yield* lastGood("b")(down)).value, 2)
    }))

  it.effect("a slow read replaces neither the value nor the answer of a later one", () =>
    Effect.gen(function*() {
      const { begin, read, stale } = yield* memory({ when })
      const [first, second] = [yield* begin, yield* begin]
      yield* read(Effect.succeed(3))
      yield* first(Effect.succeed(1))
      assert.strictEqual(yield* stale, 3)
      yield* read(Effect.fail(new Gone()))
      yield* second(Effect.succeed(2))
      assert.isUndefined(yield* stale)
    }))

  it.effect("however reads overlap, it serves the newest value that was asked for since the last answer", () =>
    Effect.gen(function*() {
      const { begin, lastGood, stale } = yield* memory({ when })
      const running: Array<{ id: number; end: Effect.Success<typeof begin> }> = []
      let [newest, forgottenAt] = [0, 0]
      for (let step = 1; step <= 1000; step++) {
        const choice = yield* Random.next
        if (choice < 0.45) running.push({ id: step, end: yield* begin })
        else if (choice < 0.5) {
          yield* lastGood.forget("a")
          forgottenAt = step
        } else if (running.length > 0) {
          const [{ end, id }] = running.splice(Math.floor((yield* Random.next) * running.length), 1)
          yield* end(choice < 0.8 ? Effect.succeed(id) : choice < 0.9 ? down : Effect.fail(new Gone()))
          if (choice < 0.8) newest = Math.max(newest, id)
          else if (choice >= 0.9) forgottenAt = step
        }
        assert.strictEqual(yield* stale, newest > forgottenAt ? newest : undefined, `step ${step}`)
      }
    }).pipe(Random.withSeed(1)))
})

describe("with no classify, lastGood", () => {
  const afterValue = Effect.fnUntraced(function*(error: unknown, classify?: () => "failure") {
    const lastGood = yield* Fallback.lastGood<string>({ maxEntries: 1, maxAge: "1 hour", classify })
    const read = (work: Effect.Effect<string, unknown>) =>
      Effect.match(lastGood("alice")(work), { onSuccess: ({ _tag }) => _tag, onFailure: () => "error" })
    yield* read(Effect.succeed("private"))
    return [yield* read(Work.tryPromise(() => Promise.reject(error))), yield* read(Effect.fail(new Down()))]
  })

  it.effect.each([
    { _tag: "Forbidden" },
    { _tag: "Unauthorized" },
    { _tag: "NotFound" },
    { _tag: "UserNotFound" },
    { _tag: "NotAuthorizedError" },
    { code: "PERMISSION_DENIED" },
    { name: "NoSuchKey" },
    new (class ForbiddenError extends Error {})(),
    "forbidden",
    { status: 403 },
    { statusCode: 401 },
    { response: { status: 404 } },
    { cause: { status: 410 } }
  ])("passes on %j and forgets the value, unless classify calls it a failure", (error) =>
    Effect.gen(function*() {
      assert.deepStrictEqual(yield* afterValue(error), ["error", "error"])
      assert.deepStrictEqual(yield* afterValue(error, () => "failure"), ["Stale", "Stale"])
    }))

  it.effect.each([{ status: 503 }, { code: "ENOTFOUND" }, new Error("Server not found")])(
    "serves the value for the outage %o",
    (error) => Effect.map(afterValue(error), (results) => assert.deepStrictEqual(results, ["Stale", "Stale"]))
  )
})
