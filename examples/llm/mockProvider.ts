import { Effect } from "effect"
import { once } from "node:events"
import * as Http from "node:http"
import type { AddressInfo } from "node:net"
import { json } from "node:stream/consumers"
import { setTimeout } from "node:timers/promises"
import { type Quotas, tokensIn } from "./model.ts"

/** Every answer, in the pieces that it is streamed in. */
export const PIECES = ["One ", "two ", "three ", "four."]

const MILLIS_A_PIECE = 15

interface Charge {
  readonly at: number
  readonly tokens: number
}

const event = (fields: object) =>
  `data: ${JSON.stringify({ id: "1", object: "chat.completion.chunk", model: "mock", created: 1, ...fields })}\n\n`

const choice = (delta: object, reason: string | null = null) =>
  event({ choices: [{ index: 0, delta, finish_reason: reason }] })

/** An OpenAI-compatible provider on loopback, which answers 429 to a request that would pass a quota in any window. */
export class MockProvider {
  readonly quotas: Quotas
  readonly charges: Array<Charge> = []
  url = ""
  throttled = 0
  /** Requests that met the outage before their first token. */
  failed = 0
  /** While it is down it cuts the answers that it has begun, and fails new ones before their first token. */
  isDown = false
  /** Told of each piece that it has sent. */
  onPiece: (() => void) | undefined = undefined

  constructor(quotas: Quotas) {
    this.quotas = quotas
  }

  /** The share of the token quota that its window held, on average between two times. */
  tokenUse(from: number, to: number): number {
    const { tokens: limit, window } = this.quotas
    const held = ({ at, tokens }: Charge) => tokens * Math.max(0, Math.min(to, at + window) - Math.max(from, at))
    return this.charges.reduce((sum, charge) => sum + held(charge), 0) / (to - from) / limit
  }

  async serve(request: Http.IncomingMessage, response: Http.ServerResponse): Promise<void> {
    const { messages } = await json(request) as { messages: [{ content: string }] }
    if (this.isDown && this.failed++ % 2 === 0) return void response.writeHead(503).end()
    const usage = {
      prompt_tokens: tokensIn(messages[0].content),
      completion_tokens: 10 + this.charges.length * 17 % 60
    }
    const total = usage.prompt_tokens + usage.completion_tokens
    const retryAfter = this.charge(total)
    if (retryAfter !== undefined) {
      this.throttled++
      response.writeHead(429, { "content-type": "application/json", "retry-after": `${Math.ceil(retryAfter / 1000)}` })
      return void response.end(JSON.stringify({ error: { message: "Rate limit reached", type: "rate_limit_error" } }))
    }
    response.writeHead(200, { "content-type": "text/event-stream" }).write(choice({ role: "assistant" }))
    for (const content of PIECES) {
      await setTimeout(MILLIS_A_PIECE)
      if (this.isDown) return void response.destroy()
      response.write(choice({ content }))
      this.onPiece?.()
    }
    response.write(choice({}, "stop"))
    response.end(event({ choices: [], usage: { ...usage, total_tokens: total } }) + "data: [DONE]\n\n")
  }

  /** Takes the tokens, or gives the milliseconds until the window's oldest request has left it. */
  private charge(tokens: number): number | undefined {
    const { quotas } = this
    const at = performance.now()
    const recent = this.charges.filter((charge) => charge.at > at - quotas.window)
    const used = recent.reduce((sum, charge) => sum + charge.tokens, 0)
    if (recent.length >= quotas.requests || used + tokens > quotas.tokens) return recent[0].at + quotas.window - at
    this.charges.push({ at, tokens })
  }
}

/** A provider that listens until the Scope closes. */
export const mockProvider = Effect.fnUntraced(function*(quotas: Quotas) {
  const provider = new MockProvider(quotas)
  const server = Http.createServer((request, response) => {
    provider.serve(request, response).catch(() => response.destroy())
  })
  yield* Effect.acquireRelease(
    Effect.promise(() => once(server.listen(0, "127.0.0.1"), "listening")),
    () => Effect.sync(() => server.close().closeAllConnections())
  )
  provider.url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`
  return provider
})
