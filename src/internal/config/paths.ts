import type * as Schema from "effect/Schema"
import type { Checked } from "../dependency/assemble.ts"
import * as schemas from "../options/policies.ts"

export type Path = ReadonlyArray<string>

/** Options whose values are code. */
const CODE = new Set([
  "fleet",
  "isFailure",
  "retry.while",
  "retry.schedule",
  "breaker.isFailure",
  "bulkhead.limit.algorithm"
])

const walk = (ast: Schema.Top["ast"], path: Path, partitions: ReadonlyArray<string>): Array<Path> => {
  if (CODE.has(path.join(".")) || ast._tag === "Undefined") return []
  if (ast._tag === "Union") return ast.types.flatMap((member) => walk(member, path, partitions))
  if (ast._tag !== "Objects") return [path]
  return [
    ...ast.propertySignatures.flatMap(({ name, type }) => walk(type, [...path, String(name)], partitions)),
    ...ast.indexSignatures.flatMap(({ type }) => partitions.flatMap((name) => walk(type, [...path, name], partitions)))
  ]
}

/** Every setting that configuration can name. Partitions are the ones in the code, which the compiler knows by name. */
export const settablePaths = (options: Checked): Array<Path> =>
  walk(schemas.dependency.ast, [], Object.keys(options.bulkhead?.partitions ?? {}))
