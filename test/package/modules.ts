import { readdirSync } from "node:fs"

/** Every file of the package, as a path within `src`. */
export const sourceFiles: ReadonlyArray<string> = readdirSync("src", { recursive: true, encoding: "utf8" })
  .map((file) => file.replaceAll("\\", "/"))
  .filter((file) => file.endsWith(".ts"))
  .sort()

export const isInternal = (file: string): boolean => file.split("/").includes("internal")

/** The files that users can import, but for the indexes. */
export const publicModules: ReadonlyArray<string> = sourceFiles.filter((file) =>
  !isInternal(file) && !file.endsWith("index.ts")
)
