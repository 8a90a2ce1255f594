import { OpenAiClient, OpenAiLanguageModel } from "@effect/ai-openai-compat"
import { Context, Effect, Layer } from "effect"
import { LanguageModel, type Response } from "effect/ai"
import { FetchHttpClient, type HttpClient } from "effect/http"

/** What a provider allows in any `window` milliseconds. */
export interface Quotas {
  readonly requests: number
  readonly tokens: number
  readonly window: number
}

export interface Provider extends Quotas {
  readonly model: LanguageModel.LanguageModel
}

export const MAX_ANSWER_TOKENS = 100

export const tokensIn = (text: string): number => Math.ceil(text.length / 4)

/** The most that a call can use. */
export const estimate = (prompt: string): number => tokensIn(prompt) + MAX_ANSWER_TOKENS

/** What a call did use, if the provider says. */
export const used = ({ inputTokens: { total: input }, outputTokens: { total: output } }: Response.Usage) =>
  input === undefined || output === undefined ? undefined : input + output

/** The model of an OpenAI-compatible provider. */
export const modelAt = (apiUrl: string, transformClient?: (client: HttpClient.HttpClient) => HttpClient.HttpClient) =>
  OpenAiLanguageModel.layer({ model: "mock", config: { max_output_tokens: MAX_ANSWER_TOKENS } }).pipe(
    Layer.provide(OpenAiClient.layer({ apiUrl, transformClient })),
    Layer.provide(FetchHttpClient.layer),
    Layer.build,
    Effect.map(Context.get(LanguageModel.LanguageModel))
  )
