import * as Str from "effect/String"
import { canonical } from "../options/suggest.ts"
import { joined, type Path } from "./settings.ts"

/** The name of every dependency that this process declares, in canonical form. */
export const declaredNames: Set<string> = new Set()

export const envName = (path: Path): string => path.map((key) => Str.configCase(key)).join("_")

export const words = (path: Path): Array<string> => envName(path).split("_")

export const isConstantCase = (key: string): boolean => /^[A-Z][A-Z\d_]*$/.test(key)

export const spellings = (key: string): Array<string> => {
  const snake = envName([key]).toLowerCase()
  return [...new Set([key, Str.snakeToCamel(snake), Str.snakeToPascal(snake), snake, snake.replaceAll("_", "-")])]
}

/** The keys that follow `name`, if `keys` start with it. A variable's name lacks the characters that it cannot hold. */
export const after = (name: string, keys: Path): Path | undefined => {
  const forms = [canonical(name), canonical(envName([name]))]
  const end = keys.findIndex((key, i) => key !== "" && forms.includes(joined(keys.slice(0, i + 1))))
  return end < 0 ? undefined : keys.slice(end + 1)
}

/** How many of `keys` spell the longest name that this process declares. */
export const declaredLength = (keys: Path): number =>
  keys.reduce((longest, _, i) => declaredNames.has(joined(keys.slice(0, i + 1))) ? i + 1 : longest, 0)

/** JSON has no comments, so people write them as keys. */
export const isComment = (key: string): boolean => /^(\/\/|#|[$_]+comment)/i.test(key)
