import * as Schema from "effect/Schema"
import type { Change, Edit } from "../../../internal/extension/options.ts"

// What the fleet has been told. It is a stored format, listed in docs/redis.md. Times are on the store's clock.

const Control = Schema.Struct({
  name: Schema.String,
  values: Schema.Array(Schema.Struct({
    path: Schema.Array(Schema.String),
    value: Schema.Union([Schema.String, Schema.Finite, Schema.Boolean])
  })),
  expiresAt: Schema.optionalKey(Schema.Finite)
})

const Reset = Schema.Struct({ name: Schema.String, id: Schema.String, expiresAt: Schema.Finite })

const Document = Schema.Struct({ controls: Schema.Array(Control), resets: Schema.Array(Reset) })

export type Document = typeof Document.Type

export const EMPTY: Document = { controls: [], resets: [] }

export const parse = Schema.decodeUnknownOption(Schema.fromJsonString(Document))

/** A process that has been cut off for longer no longer resets its breaker, which has had time to see for itself. */
const RESET_LASTS = 60_000

/** Those of `name`, with `shift` added to their expiry. */
export const controlsIn = ({ controls }: Document, name: string, shift: number = 0): Array<Change> =>
  controls.filter((control) => control.name === name).map(({ expiresAt, values }) => ({
    source: "control",
    values,
    expiresAt: expiresAt === undefined ? undefined : expiresAt + shift
  }))

/** The document after a change to one name, without what has expired. */
export const edited = (
  document: Document,
  { edit, name, resetId }: { readonly name: string; readonly edit: Edit; readonly resetId: string | undefined },
  now: number
): Document => {
  const isCurrent = ({ expiresAt = Infinity }: { readonly expiresAt?: number }): boolean => expiresAt > now
  const own = edit(controlsIn(document, name), now).map(({ expiresAt, values }) => ({
    name,
    values: values as typeof Control.Type["values"],
    ...expiresAt !== undefined && { expiresAt }
  }))
  const resets = resetId === undefined ? document.resets : [
    ...document.resets.filter((reset) => reset.name !== name),
    { name, id: resetId, expiresAt: now + RESET_LASTS }
  ]
  return {
    controls: [...document.controls.filter((control) => control.name !== name), ...own].filter(isCurrent),
    resets: resets.filter(isCurrent)
  }
}
