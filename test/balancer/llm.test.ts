import { assert, it } from "@effect/vitest"
import { Effect, Fiber, Stream } from "effect"
import { mockProvider, PIECES } from "../../examples/llm/mockProvider.ts"
import { ours, outage } from "../../examples/llm/scenes.ts"
import { startMany, stateOf } from "../support.ts"
import { seeded } from "./support.ts"

it.live("the LLM gateway fails over before the first token, repeats no text, and goes back", () =>
  seeded(Effect.map(outage(300), ({ cut, during, repeated, wentBack }) => {
    assert.deepStrictEqual(cut, { text: "One ", succeeded: false })
    assert.strictEqual(during.served, during.asked)
    assert.isAtLeast(during.failedOver, 2)
    assert.strictEqual(repeated, 0)
    assert.isTrue(wentBack)
  })))

it.live("the LLM gateway serves a quiet tenant ahead of a noisy one's backlog", () =>
  seeded(Effect.gen(function*() {
    const provider = mockProvider({ requests: 100, tokens: 400, window: 500 })
    const chat = yield* ours(yield* Effect.all({ primary: provider, backup: provider }))
    const noisy = yield* startMany(150, Stream.mkString(chat("noisy", "Hello")))
    const count = (state: string) => noisy.filter((caller) => stateOf(caller) === state).length
    assert.isAbove(count("Exceeded"), 0)
    assert.strictEqual(yield* Stream.mkString(chat("quiet", "Hello")), PIECES.join(""))
    assert.isAbove(count("pending"), 20)
    yield* Fiber.interruptAll(noisy)
  })))
