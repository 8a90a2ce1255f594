import * as ByteSize from "effect/ByteSize"
import * as Effect from "effect/Effect"
import * as HttpServerRequest from "effect/http/HttpServerRequest"
import * as Schema from "effect/Schema"
import * as Control from "../../../Control.ts"

const Change = Schema.Union([
  Schema.Struct({
    action: Schema.Literal("set"),
    name: Schema.String,
    changes: Schema.Record(Schema.String, Schema.Unknown),
    expiresIn: Schema.optional(Schema.String)
  }),
  Schema.Struct({ action: Schema.Literals(["clear", "resetBreaker"]), name: Schema.String })
])

/** A call of `Control`, as the page posts it. */
export type Change = typeof Change.Type

export interface Refusal {
  readonly status: number
  readonly reason: string
}

/** The route has no policy, so it bounds its own uploads. */
const MAX_BODY = ByteSize.kibibytes(16)
const MAX_UPLOAD_MILLIS = 5000

const STATUS = { Invalid: 422, UnknownName: 404, StoreDown: 503 }

export const readChange: Effect.Effect<Change, Refusal, HttpServerRequest.HttpServerRequest> = HttpServerRequest
  .HttpServerRequest.use(({ headers }) =>
    // No form can send this type, even in a browser that names no origin.
    /^application\/json\b/i.test(headers["content-type"] ?? "")
      ? HttpServerRequest.schemaBodyJson(Change, { onExcessProperty: "error" }).pipe(
        Effect.provideService(HttpServerRequest.MaxBodySize, MAX_BODY),
        Effect.timeout(MAX_UPLOAD_MILLIS),
        Effect.mapError(({ message }) => ({ status: 400, reason: `The change cannot be read: ${message}` }))
      )
      : Effect.fail({ status: 415, reason: "A change must be application/json." })
  )

export const applyChange = (change: Change): Effect.Effect<void, Refusal> =>
  Effect.mapError(
    change.action === "set"
      ? Control.set(change.name, change.changes as Control.Changes, { expiresIn: change.expiresIn as never })
      : (change.action === "clear" ? Control.clear : Control.resetBreaker)(change.name),
    ({ message, reason }) => ({ status: STATUS[reason._tag], reason: message })
  )
