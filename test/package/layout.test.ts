import { assert, it } from "@effect/vitest"
import { readFileSync } from "node:fs"
import { posix } from "node:path"
import { isInternal, publicModules, sourceFiles } from "./modules.ts"

/** The folders of `src/internal`. Each imports only those before it, and the public modules come after them all. */
const LAYERS = [
  "collections",
  "runtime",
  "options",
  "compartment",
  "kernel",
  "remote",
  "admission",
  "policies",
  "config",
  "dependency",
  "balancer",
  "extension"
]

/** All that a subpath may import of the core, beside its public modules. */
const OPEN_TO_SUBPATHS =
  /^internal\/(extension\/(admission|calls|errors|options|remote|request|telemetry)\.ts$|options\/|runtime\/)/

/** What Effect has in its types or its source, but not in its documentation. */
const UNDOCUMENTED =
  /\.cache\.\w|(?<!Effect)\.setContext\(|\.(mapUnsafe|currentDispatcher|currentOpCount|defectSchema)\b|Effectable\.|"~effect\//

interface Import {
  readonly from: string
  /** A path within `src`, or the name of a package. */
  readonly to: string
  readonly names: string
  readonly isLocal: boolean
}

const code = new Map(sourceFiles.map((file) => [
  file,
  readFileSync(`src/${file}`, "utf8").replace(/^\s*(\/\/|\/?\*).*$/gm, "")
]))

const imports: ReadonlyArray<Import> = [...code].flatMap(([from, text]) =>
  [...text.matchAll(/^(?:import|export) (?:([^"=:]*?) from )?"([^"]+)"$|\bimport\("([^"]+)"\)/gm)].map((match) => {
    const path = match[2] ?? match[3]
    const isLocal = path.startsWith(".")
    return { from, to: isLocal ? posix.join(posix.dirname(from), path) : path, names: match[1] ?? "", isLocal }
  })
)
const local = imports.filter(({ isLocal }) => isLocal)

const subpathOf = (file: string) => /^(?!internal\/)([a-z]+)\//.exec(file)?.[1]
const isCore = (file: string) => subpathOf(file) === undefined
const layerOf = (file: string) => isInternal(file) ? LAYERS.indexOf(file.split("/")[1]) : LAYERS.length
const policyOf = (file: string) => /^internal\/policies\/(\w+)\//.exec(file)?.[1]

const assertNone = (found: ReadonlyArray<string | Import>) =>
  assert.strictEqual(found.map((one) => typeof one === "string" ? one : `${one.from} -> ${one.to}`).join("\n"), "")

/** The imports that lead back to where they came from, with files grouped by `unitOf`. */
const inCycles = (edges: ReadonlyArray<Import>, unitOf: (file: string) => string): Array<Import> => {
  const between = edges.filter(({ from, to }) => unitOf(from) !== unitOf(to))
  const next = new Map<string, Array<string>>()
  for (const { from, to } of between) next.set(unitOf(from), [...next.get(unitOf(from)) ?? [], unitOf(to)])
  return between.filter(({ from, to }) => {
    const reached = new Set([unitOf(to)])
    for (const unit of reached) next.get(unit)?.forEach((other) => reached.add(other))
    return reached.has(unitOf(from))
  })
}

it("every import is read, and every file has a place", () => {
  const written = [...code.values()].join("\n").match(/(from |import\()"\.\.?\/[^"]*\.ts"/g)!
  assert.strictEqual(local.length, written.length)
  assertNone(local.filter(({ to }) => !code.has(to)))
  assertNone(sourceFiles.filter((file) => isCore(file) && layerOf(file) < 0))
})

it("each public module is an export path, and nothing else is", () => {
  const expected = sourceFiles.filter((file) => !isInternal(file)).map((file) => [
    `./${file.slice(0, -3)}`.replace(/\/index$/, ""),
    `./dist/${file.slice(0, -3)}.js`
  ])
  assert.deepStrictEqual(
    JSON.parse(readFileSync("package.json", "utf8")).exports,
    { ...Object.fromEntries(expected), "./package.json": "./package.json" }
  )
  const indexed = local.filter(({ from }) => from.endsWith("index.ts")).map(({ to }) => to)
  assert.sameMembers(indexed, [...publicModules])
})

it("the core's imports go one way, types included", () =>
  assertNone(local.filter(({ from, to }) => isCore(from) && (!isCore(to) || layerOf(to) > layerOf(from)))))

it("policies never import each other", () =>
  assertNone(local.filter(({ from, to }) => policyOf(from) && policyOf(to) && policyOf(from) !== policyOf(to))))

it("the core imports no package but Effect, and so nothing of Node's", () =>
  assertNone(imports.filter(({ from, isLocal, to }) => isCore(from) && !isLocal && !to.startsWith("effect/"))))

it("a subpath imports its own files, public modules of the core and the interfaces that are open to it", () =>
  assertNone(
    local.filter(({ from, to }) =>
      !isCore(from) && (isCore(to) ? isInternal(to) && !OPEN_TO_SUBPATHS.test(to) : subpathOf(to) !== subpathOf(from))
    )
  ))

it("a subpath subclasses nothing of the core's", () =>
  assertNone(local.filter(({ from, names, to }) => {
    if (isCore(from) || !isCore(to)) return false
    const bases = [...code.get(from)!.matchAll(/\bclass\s+(?:\w+(?:<[^{]*>)?\s+)?extends\s+(\w+)/g)]
    return bases.some(([, base]) => names.split(/\W+/).includes(base))
  })))

it("no folders import one another in a circle", () =>
  // Deeper folders are parts of these. `testing` is one, as its internals work on the types that its modules export.
  assertNone(inCycles(local, (file) => {
    const depth = policyOf(file) !== undefined || /^workers\/internal\//.test(file) ? 3 : 2
    return subpathOf(file) === "testing" ? "testing" : posix.dirname(file).split("/").slice(0, depth).join("/")
  })))

it("no files import one another in a circle, but for the types of a gate and its parts", () => {
  const isAdmissionType = ({ from, names }: Import) => from.startsWith("internal/admission/") && /^type /.test(names)
  assertNone(inCycles(local.filter((one) => !isAdmissionType(one)), (file) => file))
})

it("only internal/runtime uses what Effect does not document", () =>
  assertNone([...code].flatMap(([file, text]) =>
    file.startsWith("internal/runtime/")
      ? []
      : text.split("\n").filter((line) => UNDOCUMENTED.test(line)).map((line) => `${file}: ${line.trim()}`)
  )))
