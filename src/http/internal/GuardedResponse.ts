import * as Effect from "effect/Effect"
import type * as Cookies from "effect/http/Cookies"
import type * as Headers from "effect/http/Headers"
import * as HttpClientError from "effect/http/HttpClientError"
import type { HttpClientRequest } from "effect/http/HttpClientRequest"
import * as HttpClientResponse from "effect/http/HttpClientResponse"
import * as HttpIncomingMessage from "effect/http/HttpIncomingMessage"
import type * as UrlParams from "effect/http/UrlParams"
import * as Inspectable from "effect/Inspectable"
import type * as Option from "effect/Option"
import { pipeArguments } from "effect/Pipeable"
import type * as Schema from "effect/Schema"
import type * as Stream from "effect/Stream"

type Response = HttpClientResponse.HttpClientResponse
type Read<A> = Effect.Effect<A, HttpClientError.HttpClientError>

/** Where a response's body comes from. */
export interface Body {
  /** Can be read any number of times. */
  readonly bytes: Read<Uint8Array<ArrayBuffer>>
  readonly stream: Stream.Stream<Uint8Array, HttpClientError.HttpClientError>
  readonly upgrade: Response["upgrade"]
}

const decoder = new TextDecoder()

/** The status and headers of a response, with a body that was read, or is being read, under a policy. */
export class GuardedResponse extends Inspectable.Class implements Response {
  readonly [HttpClientResponse.TypeId]: typeof HttpClientResponse.TypeId = HttpClientResponse.TypeId
  readonly [HttpIncomingMessage.TypeId]: typeof HttpIncomingMessage.TypeId = HttpIncomingMessage.TypeId
  private readonly head: Response
  private readonly body: Body

  constructor(head: Response, body: Body) {
    super()
    this.head = head
    this.body = body
  }

  get request(): HttpClientRequest {
    return this.head.request
  }

  get url(): string {
    return this.head.url
  }

  get status(): number {
    return this.head.status
  }

  get headers(): Headers.Headers {
    return this.head.headers
  }

  get cookies(): Cookies.Cookies {
    return this.head.cookies
  }

  get remoteAddress(): Option.Option<string> {
    return this.head.remoteAddress
  }

  /** What the client made the response from, which says whether `fetch` followed a redirect. */
  get source(): unknown {
    return Reflect.get(this.head, "source")
  }

  get stream(): Body["stream"] {
    return this.body.stream
  }

  get upgrade(): Body["upgrade"] {
    return this.body.upgrade
  }

  get arrayBuffer(): Read<ArrayBuffer> {
    return Effect.map(this.body.bytes, (bytes) => bytes.buffer)
  }

  get text(): Read<string> {
    return Effect.map(this.body.bytes, (bytes) => decoder.decode(bytes))
  }

  get json(): Read<Schema.Json> {
    return Effect.flatMap(this.text, (text) =>
      Effect.try({
        try: () => text === "" ? null : JSON.parse(text),
        catch: (cause) =>
          new HttpClientError.HttpClientError({
            reason: new HttpClientError.DecodeError({ request: this.request, response: this, cause })
          })
      }))
  }

  get urlParamsBody(): Read<UrlParams.UrlParams> {
    return Effect.flatMap(this.asWeb(), (response) => response.urlParamsBody)
  }

  get formData(): Read<FormData> {
    return Effect.flatMap(this.asWeb(), (response) => response.formData)
  }

  toJSON(): unknown {
    return this.head.toJSON()
  }

  pipe(): never {
    return pipeArguments(this, arguments) as never
  }

  private asWeb(): Read<Response> {
    const headers = { "content-type": this.headers["content-type"] ?? "" }
    return Effect.map(
      this.body.bytes,
      (bytes) => HttpClientResponse.fromWeb(this.request, new globalThis.Response(bytes, { headers }))
    )
  }
}
