import { assert, describe, it } from "@effect/vitest"
import { Effect, Stream } from "effect"
import { Dependency, Work } from "effect-bulkhead"
import { dependency, finished, pass, refused } from "../errors/support.ts"
import { resultOf, start, stateOf } from "../support.ts"
import { read } from "./support.ts"

/** A promise that the test settles. */
const gate = () => {
  let open!: () => void
  const opened = new Promise<void>((resolve) => open = resolve)
  return { opened, open: Effect.andThen(Effect.sync(open), pass(0)) }
}

const from = <A>(source: Parameters<typeof Work.fromAsyncIterable<A, unknown>>[0]) =>
  Work.fromAsyncIterable(source, (thrown) => thrown)

/** An SDK's chat, which gives one token, waits for `next` before the second, and cleans up once `cleanUp` is open. */
const chat = () => {
  const seen = { started: 0, running: 0, next: gate(), cleanUp: gate() }
  async function* tokens() {
    seen.started++
    seen.running++
    try {
      yield "a"
      await seen.next.opened
      yield "b"
    } finally {
      await seen.cleanUp.opened
      seen.running--
    }
  }
  return Object.assign(seen, { stream: from(tokens) })
}

it.effect.each(["the dependency's timeout", "a timeout of their own"])(
  "of five readers of a hung generator that leave by %s, one runs, and its permit is held until it has ended",
  (how) =>
    Effect.gen(function*() {
      const llm = yield* dependency({ bulkhead: { limit: 1 }, timeout: how.includes("own") ? "1 hour" : 100 })
      const sdk = chat()
      const reader = resultOf(Effect.timeout(Stream.runDrain(llm.protect.stream(sdk.stream)), 5000))
      const results = yield* Effect.replicateEffect(finished(reader), 5)
      assert.deepStrictEqual([sdk.started, ...results], [1, "TimeoutError", "Full", "Full", "Full", "Full"])
      yield* sdk.next.open
      assert.include(yield* llm.bulkhead.stats, { active: 1, abandoned: 1 })
      yield* sdk.cleanUp.open
      assert.strictEqual(sdk.running, 0)
      assert.include(yield* llm.bulkhead.stats, { active: 0, abandoned: 0 })
    })
)

it.effect("a reader that has had enough waits for return(), under its permit", () =>
  Effect.gen(function*() {
    const llm = yield* dependency({ bulkhead: { limit: 1 } })
    const sdk = chat()
    const reader = yield* start(Stream.runDrain(Stream.take(llm.protect.stream(sdk.stream), 1)))
    yield* pass(1000)
    assert.deepStrictEqual([stateOf(reader), (yield* llm.bulkhead.stats).active], ["pending", 1])
    yield* sdk.cleanUp.open
    assert.deepStrictEqual([stateOf(reader), (yield* llm.bulkhead.stats).active, sdk.running], ["ok", 0, 0])
  }))

it.effect.each(["the dependency's timeout", "a timeout of its own"])(
  "a return() that hangs keeps the permit, but the reader leaves by %s",
  (how) =>
    Effect.gen(function*() {
      const llm = yield* dependency({ bulkhead: { limit: 1 }, timeout: how.includes("own") ? "1 hour" : 100 })
      const sdk = chat()
      const first = Stream.runDrain(Stream.take(llm.protect.stream(sdk.stream), 1))
      const reader = yield* start(how.includes("own") ? Effect.timeout(first, 100) : first)
      yield* pass(100)
      const [state, stats] = [stateOf(reader), yield* llm.bulkhead.stats]
      yield* sdk.cleanUp.open
      assert.strictEqual(state, how.includes("own") ? "TimeoutError" : "ok")
      assert.include(stats, { active: 1, abandoned: 1 })
      assert.include(yield* llm.bulkhead.stats, { active: 0 })
    })
)

it.effect("an iterable that is still being opened when its reader leaves is aborted, closed and never read", () =>
  Effect.gen(function*() {
    const llm = yield* dependency({ bulkhead: { limit: 1 }, timeout: 100 })
    const response = gate()
    const log: Array<string> = []
    const note = (what: string) => async () => (log.push(what), { done: true as const, value: undefined })
    const stream = from(async (signal) => {
      signal.addEventListener("abort", note("abort"))
      await response.opened
      return { [Symbol.asyncIterator]: () => ({ next: note("next"), return: note("return") }) }
    })
    assert.strictEqual(yield* read(llm.protect.stream(stream)), "TimeoutError at 100")
    assert.include(yield* llm.bulkhead.stats, { active: 1 })
    yield* response.open
    assert.deepStrictEqual(log, ["abort", "return"])
    assert.include(yield* llm.bulkhead.stats, { active: 0 })
  }))

it.effect("a function opens the iterable again for each attempt, and a refused opening is safe to retry", () =>
  Effect.gen(function*() {
    const llm = yield* dependency({ retry: {} })
    let opened = 0
    const stream = from(async function*() {
      if (++opened === 1) throw refused
      yield opened
      throw refused
    })
    assert.match(yield* read(llm.protect.stream(stream)), /^2 Error: ECONNREFUSED at/)
  }))

describe("a generator that has been started", () => {
  it.effect("is not taken for an empty Stream by a retry", () =>
    Effect.gen(function*() {
      const llm = yield* dependency({ idempotent: true, retry: {} })
      const tokens = async function*() {
        yield await Promise.reject("down")
      }
      assert.match(yield* read(llm.protect.stream(from(tokens()))), /^down at/)
    }))

  it.effect("loses no element to a hedge", () =>
    Effect.gen(function*() {
      const llm = yield* dependency({ idempotent: true, hedge: { delay: 100 } })
      const first = gate()
      const tokens = async function*() {
        await first.opened
        yield* ["a", "b", "c"]
      }
      yield* start(Effect.delay(first.open, 200))
      assert.match(yield* read(llm.protect.stream(from(tokens()))), /^a b c ok at/)
    }))

  it.effect("fails a second reading with the remedy, while an iterable that starts afresh can be read again", () =>
    Effect.gen(function*() {
      const tokens = async function*() {
        yield* ["a", "b"]
      }
      const [once, afresh] = [from(tokens()), from({ [Symbol.asyncIterator]: tokens })]
      for (const stream of [once, afresh, afresh]) assert.deepStrictEqual(yield* Stream.runCollect(stream), ["a", "b"])
      assert.match(yield* read(once), /can be read only once.*function/)
    }))
})

it.effect("protectAll refuses a method's Stream while the breaker is forced open, as the class's `stream` does", () =>
  Effect.gen(function*() {
    class Llm extends Dependency.Service<Llm>()("llm", { breaker: {} }) {}
    let runs = 0
    const tokens = Stream.fromEffect(Effect.sync(() => ++runs))
    yield* Effect.gen(function*() {
      const client = yield* Llm.protectAll({ chat: (_prompt: string) => tokens, events: tokens })
      assert.strictEqual(yield* read(client.chat("hi")), "1 ok at 0")
      yield* (yield* Llm).breaker.forceOpen
      assert.strictEqual(yield* read(client.chat("hi")), "ForcedOpen at 0")
      for (const stream of [client.events, Llm.stream(tokens), Llm.with({ key: "a" }).stream(tokens)]) {
        assert.strictEqual(yield* read(stream), "ForcedOpen at 0")
      }
      assert.strictEqual(runs, 1)
    }).pipe(Effect.provide(Llm.layer))
  }))
