/**
 * Configuration from a JSON, YAML or TOML file, beneath the environment.
 *
 * @module
 */
import * as Config from "effect/Config"
import * as ConfigProvider from "effect/ConfigProvider"
import * as Effect from "effect/Effect"
import * as Jsonc from "effect/encoding/Jsonc"
import * as Toml from "effect/encoding/Toml"
import * as Yaml from "effect/encoding/Yaml"
import * as FileSystem from "effect/FileSystem"
import type * as Layer from "effect/Layer"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"

const parserFor = (path: string): ((text: string) => Result.Result<unknown, Error>) | undefined =>
  /\.jsonc?$/i.test(path)
    ? (text) => Jsonc.parse(text, { allowTrailingComma: true })
    : /\.ya?ml$/i.test(path)
    ? Yaml.parse
    : /\.toml$/i.test(path)
    ? Toml.parse
    : undefined

const read = Effect.fnUntraced(function*(path: string) {
  const unreadable = (why: string, cause?: unknown) =>
    new Config.ConfigError(new ConfigProvider.SourceError({ message: `Cannot read ${path}: ${why}`, cause }))
  const parse = parserFor(path)
  if (parse === undefined) return yield* Effect.fail(unreadable("expected a .json, .jsonc, .yaml, .yml or .toml file"))
  const fs = yield* FileSystem.FileSystem
  const text = yield* Effect.mapError(fs.readFileString(path), (error) => unreadable(error.message, error))
  const parsed = text.trim() === "" ? Result.succeed(null) : parse(text)
  if (Result.isFailure(parsed)) return yield* Effect.fail(unreadable(parsed.failure.message, parsed.failure))
  if (parsed.success === null || Predicate.isObject(parsed.success)) return ConfigProvider.fromUnknown(parsed.success)
  return yield* Effect.fail(unreadable("expected a key for each dependency at the top level"))
})

/** `ConfigProvider.orElse`, but it lists the keys of both, so that a misspelt one in the file is still seen. */
const overlay = (top: ConfigProvider.ConfigProvider, file: ConfigProvider.ConfigProvider) =>
  ConfigProvider.make((path) =>
    Effect.zipWith(top.load(path), file.load(path), (over, under) =>
      over?._tag === "Record" && under?._tag === "Record"
        ? ConfigProvider.makeRecord(new Set([...over.keys, ...under.keys]), over.value)
        : over ?? under)
  )

/**
 * Adds a file, read once, beneath the current `ConfigProvider`, which is the environment unless you have set another.
 * The format goes by the file's extension.
 *
 * @example
 * Delivery.layerConfig.pipe(Layer.provide(ConfigFile.layer("limits.yaml")), Layer.provide(NodeFileSystem.layer))
 */
export const layer = (path: string): Layer.Layer<never, Config.ConfigError, FileSystem.FileSystem> =>
  ConfigProvider.layer(Effect.zipWith(ConfigProvider.ConfigProvider, read(path), overlay))
