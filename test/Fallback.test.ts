import { assert, describe, it } from "@effect/vitest"
import { Data, Duration, Effect } from "effect"
import { Fallback } from "effect-bulkhead"
import { TestClock } from "effect/testing"
import { resultOf } from "./support.ts"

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
})
