import * as Schema from "effect/Schema"
import { Blameless, CutShort } from "../../internal/extension/errors.ts"

export class LeaseLostError extends Schema.TaggedError<LeaseLostError>()("LeaseLostError", {
  compartment: Schema.String,
  detail: Schema.String
}) {
  get [Blameless](): true {
    return true
  }

  get [CutShort](): true {
    return true
  }

  override get message(): string {
    return `Fleet bulkhead ${JSON.stringify(this.compartment)} interrupted a running call, because it could not ` +
      `renew its lease: ${this.detail}.`
  }
}
