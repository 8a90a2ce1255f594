/**
 * Configuration from a JSON, YAML or TOML file, beneath the environment.
 *
 * @module
 */
import * as Config from "effect/Config"
import * as ConfigProvider from "effect/ConfigProvider"
import * as Effect from "effect/Effect"
import * as FileSystem from "effect/FileSystem"
import type * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import { parseDocument, parsers, sectionOf } from "./internal/config/document.ts"
import { WatchedFile } from "./internal/config/live/WatchedFile.ts"
import { after, declaredLength, isComment } from "./internal/config/names.ts"
import { repeatedKeys } from "./internal/config/repeatedKeys.ts"
import { overlay, type Source } from "./internal/config/sources.ts"
import { check } from "./internal/options/check.ts"
import * as F from "./internal/options/fields.ts"

/** JSON may have comments and trailing commas. */
export type Format = "json" | "yaml" | "toml"

export interface Options {
  /** The key that the dependencies are under, such as `"resilience"` or `"shop.limits"`. The rest is not used. */
  readonly section?: string | undefined
  /** By default the extension decides. A file with none is read as YAML, which plain JSON also is. */
  readonly format?: Format | undefined
  /**
   * Applies the file again whenever it changes. A bad one changes nothing, and shows in the status. Default: `false`.
   *
   * A file is applied about half a second after it stops changing, or after a second and a half if it has got shorter.
   * An empty or missing file counts as bad. A writer that stalls for longer can have half a file applied, so rename the
   * new file into place. A change that a higher source overrides is logged with a warning.
   */
  readonly watch?: boolean | undefined
}

const schema = Schema.Struct({
  section: Schema.optional(F.name),
  format: Schema.optional(F.oneOf("json", "yaml", "toml")),
  watch: Schema.optional(F.flag)
})

const EXTENSIONS: ReadonlyMap<string, Format> = new Map([
  ["json", "json"],
  ["jsonc", "json"],
  ["yaml", "yaml"],
  ["yml", "yaml"],
  ["toml", "toml"]
])

const GIVE_FORMAT = `give ConfigFile.layer a format: "json", "yaml" or "toml"`

const unreadable = (file: string, why: string, cause?: unknown) =>
  new Config.ConfigError(new ConfigProvider.SourceError({ message: `Cannot read ${file}: ${why}`, cause }))

/** `hint` follows a syntax error. */
const parse = Effect.fnUntraced(function*(
  file: string,
  { format, hint, section }: { readonly format: Format; readonly hint: string; readonly section: string | undefined },
  text: string
): Effect.fn.Return<Source, Config.ConfigError> {
  const document = yield* Effect.mapError(
    Effect.fromResult(parseDocument(parsers[format], text)),
    (why) => unreadable(file, why + hint)
  )
  for (const { lines, path } of format === "json" ? repeatedKeys(text) : []) {
    if (path.some(isComment)) continue
    const keys = path.flatMap((key) => key.split("."))
    const inside = section === undefined ? keys : after(section, keys)
    const holdsSection = section !== undefined && after(keys.join(""), section.split(".")) !== undefined
    const twice = `"${path.join(".")}" comes twice, on lines ${lines.join(" and ")}`
    if (holdsSection || declaredLength(inside ?? []) > 0) {
      return yield* Effect.fail(unreadable(file, `${twice}; join the two, or remove one`))
    }
    yield* Effect.logWarning(`In ${file}, ${twice}; the first is ignored`)
  }
  const whole = ConfigProvider.fromUnknown(document)
  if (section === undefined) return { provider: whole, file }
  const part = yield* Effect.mapError(
    Effect.fromResult(sectionOf(document, section.split("."))),
    (why) => unreadable(file, why)
  )
  return { provider: ConfigProvider.fromUnknown(part), file, whole }
})

const read = Effect.fnUntraced(function*(file: string, options: Options) {
  const { format: given, section, watch } = yield* check("config file", schema, options, file)
  const extension = /[^/\\]\.(\w+)$/.exec(file)?.[1].toLowerCase()
  const format = given ?? EXTENSIONS.get(extension ?? "yaml")
  if (format === undefined) {
    return yield* Effect.fail(
      unreadable(file, `expected a .json, .jsonc, .yaml, .yml or .toml file; or ${GIVE_FORMAT}`)
    )
  }
  const fs = yield* FileSystem.FileSystem
  const readText = Effect.mapError(fs.readFileString(file), (error) => unreadable(file, error.message, error))
  const hint = (given ?? extension) === undefined ? `. If it is not YAML, ${GIVE_FORMAT}` : ""
  const sourceOf = (text: string) => parse(file, { format, hint, section }, text)
  const text = yield* readText
  const source = yield* sourceOf(text)
  if (watch !== true) return source
  const watched = new WatchedFile(file, text, source, sourceOf)
  yield* Effect.forkScoped(watched.watch(readText))
  return watched.source
})

/**
 * Adds a file beneath the current `ConfigProvider`, which is the environment unless you have set another.
 *
 * Keys can be nested or joined by dots. In the environment, `breaker.openFor` of `stock-check` is
 * `STOCK_CHECK_BREAKER_OPEN_FOR`. A key that may be your application's own, such as `DELIVERY_TIMEOUT_MS`, gets at most
 * a warning.
 *
 * - A duration is `500ms`, `1.5 s`, `1m30s`, `PT2S`, `Infinity`, or bare milliseconds. From 1 to 99 it needs a unit.
 * - A rate is `0.5` or `50%`.
 * - A switch is `true`, `yes`, `on` or `1`, or `false`, `no`, `off` or `0`.
 *
 * @example
 * Delivery.layerConfig.pipe(
 *   Layer.provide(ConfigFile.layer("app.yaml", { section: "resilience" })),
 *   Layer.provide(NodeFileSystem.layer)
 * )
 */
export const layer = (
  path: string,
  options: Options = {}
): Layer.Layer<never, Config.ConfigError, FileSystem.FileSystem> =>
  ConfigProvider.layer(Effect.zipWith(ConfigProvider.ConfigProvider, read(path, options), overlay))
