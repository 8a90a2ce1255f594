import * as Effect from "effect/Effect"

/** The browser's build of ECharts. */
export interface Library {
  readonly plain: Uint8Array
  readonly gzipped: Uint8Array
}

const FILE = "echarts/dist/echarts.common.min"

const read = async (): Promise<Library> => {
  const [{ readFile }, { createRequire }, { promisify }, { gzip }] = await Promise.all([
    import("node:fs/promises"),
    import("node:module"),
    import("node:util"),
    import("node:zlib")
  ])
  // A CommonJS bundle has no URL of its own.
  const from = (import.meta.url as string | undefined) ?? process.argv[1]
  const plain = await readFile(createRequire(from).resolve(FILE))
  return { plain, gzipped: await promisify(gzip)(plain) }
}

const MISSING = "The dashboard shows figures but no charts, as it cannot find ECharts. Run: npm install echarts"

/** The server only hands the file on, and never runs it. Undefined if the optional peer is not installed. */
export const readLibrary: Effect.Effect<Library | undefined> = Effect.catch(
  Effect.tryPromise(read),
  () => Effect.as(Effect.logWarning(MISSING), undefined)
)
