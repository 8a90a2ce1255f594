import * as Schema from "effect/Schema"
import { existsSync } from "node:fs"
import { isAbsolute } from "node:path"
import { pathToFileURL } from "node:url"
import { gateFields, sharingFields } from "../../../internal/extension/admission.ts"
import * as F from "../../../internal/options/fields.ts"

/** More than any machine has cores for, and few enough that a slip does not exhaust its process table. */
const MAX_WORKERS = 1024

const toFile = (input: unknown): URL | undefined => {
  const url = typeof input !== "string" ? input : isAbsolute(input) ? pathToFileURL(input) : URL.parse(input)
  return url instanceof URL && existsSync(url) ? url : undefined
}

export const poolOptions = Schema.Struct({
  name: F.name,
  description: Schema.optional(F.text),
  ...gateFields,
  ...sharingFields,
  entry: F.field("the file URL or absolute path of a file that exists", toFile),
  size: Schema.Union([
    F.whole(1, MAX_WORKERS),
    Schema.Struct({
      min: F.whole(0, MAX_WORKERS),
      max: F.whole(1, MAX_WORKERS),
      idleTimeout: Schema.optional(F.finiteDuration)
    })
      .check(
        Schema.makeFilter(({ max, min }) =>
          max < min ? { path: ["max"], issue: `expected no less than min (${min})` } : undefined
        )
      )
  ]).annotateKey({ messageMissingKey: "expected a number of workers, or { min, max }" }),
  isolation: Schema.optional(F.oneOf("process", "thread")),
  // Effect itself needs about half of the smallest heap.
  heapLimitMb: Schema.optional(F.whole(32, 1_048_576)),
  // Node.js with Effect loaded needs more than half of the smallest.
  memoryLimitMb: Schema.optional(F.whole(128, 4_194_304)),
  timeout: Schema.optional(F.positiveDuration),
  killAfter: Schema.optional(
    F.duration("that is finite and zero or more", (millis) => millis >= 0 && millis < Infinity)
  ),
  startTimeout: Schema.optional(F.finiteDuration),
  env: Schema.optional(Schema.Record(Schema.String, F.text)),
  execArgv: Schema.optional(F.field(
    "an array of Node.js options",
    (input) => Array.isArray(input) && input.every((item) => typeof item === "string") ? input : undefined
  ))
})

/** Checked options with their defaults, and durations in milliseconds. */
export interface Settings {
  readonly name: string
  readonly entry: URL
  readonly min: number
  readonly max: number
  readonly idleTimeout: number
  readonly isolation: "process" | "thread"
  readonly heapLimitMb: number
  readonly memoryLimitMb: number
  readonly killAfter: number
  readonly startTimeout: number
  readonly env: Readonly<Record<string, string>>
  readonly execArgv: ReadonlyArray<string>
}

export const settingsOf = ({ heapLimitMb = 512, size, ...options }: typeof poolOptions.Type): Settings => ({
  name: options.name,
  entry: options.entry,
  min: typeof size === "number" ? size : size.min,
  max: typeof size === "number" ? size : size.max,
  idleTimeout: (typeof size === "number" ? undefined : size.idleTimeout) ?? 60_000,
  isolation: options.isolation ?? "process",
  heapLimitMb,
  // A full heap, as much again for Buffers and the garbage collector, and Node.js itself.
  memoryLimitMb: options.memoryLimitMb ?? 2 * heapLimitMb + 160,
  killAfter: options.killAfter ?? 1000,
  startTimeout: options.startTimeout ?? 30_000,
  env: options.env ?? {},
  execArgv: options.execArgv ?? []
})
