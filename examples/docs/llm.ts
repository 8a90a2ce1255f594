import { OpenAiClient, OpenAiLanguageModel } from "@effect/ai-openai-compat"
import { Effect, Redacted, Stream } from "effect"
import { FetchHttpClient } from "effect/http"
import { strictEqual } from "node:assert"
import { makeGateway } from "../llm/gateway.ts"

const apiUrl = "http://localhost/v1"
const apiKey = Redacted.make("key")

// #region ask
const answer = Effect.gen(function*() {
  const model = yield* OpenAiLanguageModel.make({ model: "your-model", config: { max_output_tokens: 100 } }).pipe(
    Effect.provide(OpenAiClient.layer({ apiUrl, apiKey }))
  )
  // In a server, make the gateway once, so that all requests share its limits.
  const ask = yield* makeGateway({ main: { model, requests: 500, tokens: 30_000, window: 60_000 } })
  return yield* Stream.mkString(ask("acme", "Say hello"))
}).pipe(Effect.scoped, Effect.provide(FetchHttpClient.layer))
// #endregion

const chunk = { id: "1", model: "your-model", created: 0, choices: [{ index: 0, delta: { content: "Hello" } }] }
const provider = async () => new Response(`data: ${JSON.stringify(chunk)}\n\ndata: [DONE]\n\n`)

strictEqual(await Effect.runPromise(Effect.provideService(answer, FetchHttpClient.Fetch, provider)), "Hello")
