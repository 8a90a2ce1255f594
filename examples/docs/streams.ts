import { Data, Effect, Stream } from "effect"
import { Dependency, Fallback, Work } from "effect-bulkhead"
import { deepStrictEqual } from "node:assert"

class ChatError extends Data.TaggedError("ChatError")<{ readonly cause: unknown }> {}

const sdk = {
  async *chat(prompt: string, options: { readonly signal: AbortSignal }) {
    for (const word of prompt.split(" ")) if (!options.signal.aborted) yield word
  }
}

// #region usage
class Llm extends Dependency.Service<Llm>()("llm", {
  timeout: "20 seconds", // for each element
  deadline: "5 minutes", // for the whole Stream
  bulkhead: { limit: 16 },
  retry: { times: 2 }
}) {}

const reply = (tenant: string, prompt: string) =>
  Work.fromAsyncIterable((signal) => sdk.chat(prompt, { signal }), (cause) => new ChatError({ cause })).pipe(
    Llm.with({ key: tenant }).stream, // or Llm.stream
    Fallback.when(Llm.refused, () => Effect.succeed("We are busy. Try again soon.")).stream
  )
// #endregion

await Effect.gen(function*() {
  deepStrictEqual(yield* Stream.runCollect(reply("acme", "hello there")), ["hello", "there"])
  yield* Llm.drain
  deepStrictEqual(yield* Stream.runCollect(reply("acme", "hello there")), ["We are busy. Try again soon."])
}).pipe(Effect.provide(Llm.layer), Effect.runPromise)
