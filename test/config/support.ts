import { NodeFileSystem } from "@effect/platform-node"
import { ConfigProvider, Effect, FileSystem, Layer } from "effect"
import { ConfigFile } from "effect-bulkhead"

export type Env = Record<string, string>

export const fromEnv = (env: Env) => ConfigProvider.layer(ConfigProvider.fromEnv({ env }))

/** A real file, beneath whatever provider this layer is given. */
export const file = (name: string, text: string, options?: ConfigFile.Options) =>
  Layer.unwrap(Effect.gen(function*() {
    const fs = yield* FileSystem.FileSystem
    const path = `${yield* fs.makeTempDirectoryScoped()}/${name}`
    yield* fs.writeFileString(path, text)
    return ConfigFile.layer(path, options)
  })).pipe(Layer.provide(NodeFileSystem.layer))
