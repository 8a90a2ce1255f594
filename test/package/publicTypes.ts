import { relative, resolve } from "node:path"
import { API, type Symbol, SymbolFlags, type Type, TypeFlags } from "typescript/sync"
import { isInternal, publicModules } from "./modules.ts"

export interface Findings {
  /** Types that a user's declaration file could not name, each with one way to reach it. */
  readonly hidden: Array<string>
  /** The ways to reach an `any` of this package's own. */
  readonly any: Array<string>
  readonly visited: number
}

const NAMED = SymbolFlags.Class | SymbolFlags.Interface | SymbolFlags.TypeAlias

/** The file within `src` that declares it, if there is one. */
const fileOf = (symbol: Symbol | undefined): string | undefined => {
  const file = relative("src", symbol?.declarations[0]?.path ?? "/").replaceAll("\\", "/")
  return file.startsWith("..") ? undefined : file
}

const isPrivate = (member: Symbol): boolean => /^private /.test(member.valueDeclaration?.resolve()?.getText() ?? "")

/** Follows every export of the public modules through members, signatures and type arguments. */
export const inspectPublicTypes = (): Findings => {
  const api = new API()
  try {
    const [{ checker }] = api.createSnapshot({ openProjects: [resolve("tsconfig.build.json")] }).getProjects()
    const exported = new Set<Symbol>()
    const queue: Array<[Type, string]> = []
    for (const file of publicModules) {
      for (const alias of checker.getExportsOfModule(checker.getSymbolOfSourceFile(resolve("src", file))!)) {
        const symbol = alias.flags & SymbolFlags.Alias ? checker.getAliasedSymbol(alias) : alias
        const path = `${file.slice(0, -3)}.${alias.name}`
        exported.add(symbol)
        if (symbol.flags & SymbolFlags.Value) queue.push([checker.getTypeOfSymbol(symbol), path])
        if (symbol.flags & NAMED) queue.push([checker.getDeclaredTypeOfSymbol(symbol), path])
      }
    }

    const seen = new Set<number>()
    const opened = new Set<Symbol | undefined>()
    const findings = { hidden: [] as Array<string>, any: [] as Array<string> }
    for (const [type, path] of queue) {
      if (type.flags & TypeFlags.Any) findings.any.push(path)
      if (seen.has(type.id)) continue
      seen.add(type.id)
      const next = (inner: Type, step = "") => queue.push([inner, path + step])
      const [alias, symbol] = [type.getAliasSymbol(), type.getSymbol()]
      // The compiler writes out a conditional type's result, and never its name.
      const name = type.isConditionalType() ? undefined : alias ?? symbol
      if (name !== undefined && name.flags & NAMED && isInternal(fileOf(name) ?? "") && !exported.has(name)) {
        findings.hidden.push(`${name.name} of ${fileOf(name)}, at ${path}`)
        continue
      }
      const members = type.isUnionType() || type.isIntersectionType() ? type.getTypes() : []
      // The language gives `any` as the default of an iterable's further arguments.
      const count = /^(Async)?Iterable$/.test(symbol?.name ?? "") ? 1 : undefined
      const args = type.isTypeReference() ? checker.getTypeArguments(type).slice(0, count) : []
      for (const inner of [...members, ...args, ...type.getAliasTypeArguments()]) next(inner)
      // Generic types have no end of instances, and these differ only in the arguments that were followed above.
      const origin = type.isConditionalType() ? alias : symbol
      if (fileOf(origin) !== undefined && opened.has(origin)) continue
      opened.add(origin)
      if (type.isConditionalType()) [type.getTrueType(), type.getFalseType()].forEach((branch) => next(branch))
      if (!type.isObjectType()) continue
      for (const property of type.getProperties()) {
        if (fileOf(property) !== undefined && !isPrivate(property)) {
          next(checker.getTypeOfSymbol(property), `.${property.name}`)
        }
      }
      if (fileOf(symbol) === undefined) continue
      for (const signature of [...type.getCallSignatures(), ...type.getConstructSignatures()]) {
        for (const parameter of signature.getParameters()) {
          next(checker.getTypeOfSymbol(parameter), `(${parameter.name})`)
        }
        next(checker.getReturnTypeOfSignature(signature), "()")
      }
    }
    return { ...findings, visited: seen.size }
  } finally {
    api.close()
  }
}
