import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import { type Kind, kindOf, valueOf } from "../options/fields.ts"
import { canonical } from "../options/suggest.ts"

export type Path = ReadonlyArray<string>

/** An option with a single value, as configuration can name it. */
export interface Setting {
  readonly path: Path
  readonly kind: Kind
  /** False if it belongs to a policy that the dependency's code lacks. */
  readonly available: boolean
  readonly accepts: (value: string | undefined) => boolean
}

/** A dependency, as far as configuration is concerned. */
export interface Target {
  readonly name: string
  readonly settings: ReadonlyArray<Setting>
  /** The setting that `keys` spell, however they are cased and joined. */
  readonly find: (keys: Path) => Setting | undefined
}

type Ast = Schema.Top["ast"]

const child = (value: unknown, key: string): unknown => Predicate.hasProperty(value, key) ? value[key] : undefined

/** The keys of a record, such as partitions, are the ones in the code, which the compiler knows by name. */
const fieldsOf = (ast: Ast, value: unknown, path: Path, found: Array<[Path, Ast]> = []): Array<[Path, Ast]> => {
  const add = (key: string, type: Ast) => fieldsOf(type, child(value, key), [...path, key], found)
  if (ast._tag === "Union") ast.types.forEach((member) => fieldsOf(member, value, path, found))
  else if (ast._tag === "Objects") {
    for (const { name, type } of ast.propertySignatures) add(String(name), type)
    for (const { type } of ast.indexSignatures) {
      for (const key of Predicate.isObject(value) ? Object.keys(value) : []) add(key, type)
    }
  } else if (ast._tag !== "Undefined") found.push([path, ast])
  return found
}

export const startsWith = (path: Path, start: Path): boolean => start.every((key, i) => path[i] === key)

export const joined = (keys: Path): string => canonical(keys.join(""))

/** The `fixed` options count as code, whatever their kind. */
export const makeTarget = (
  name: string,
  schema: Schema.Top,
  base: unknown,
  fixed: ReadonlyArray<string> = []
): Target => {
  const fields = fieldsOf(schema.ast, base, [])
  const policies = new Set(fields.filter(([path]) => path.length > 1).map(([path]) => path[0]))
  const settings = fields.map(([path, ast]): Setting => ({
    path,
    kind: fixed.length > 0 && fixed.includes(path.join(".")) ? "code" : kindOf(ast),
    available: !policies.has(path[0]) || child(base, path[0]) !== undefined,
    accepts: (value) => valueOf(Schema.make<Schema.Codec<unknown, unknown>>(ast), value) !== undefined
  }))
  let byKey: Map<string, Setting> | undefined
  const find = (keys: Path) => (byKey ??= new Map(settings.map((each) => [joined(each.path), each]))).get(joined(keys))
  return { name, settings, find }
}
