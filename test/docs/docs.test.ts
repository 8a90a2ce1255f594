import { assert, describe, it } from "@effect/vitest"
import { Effect, Layer, Metric } from "effect"
import { Dependency, Guard, RateLimit } from "effect-bulkhead"
import { existsSync, readdirSync, readFileSync } from "node:fs"
import { basename, dirname, join } from "node:path"
import { execute, installedProject } from "../installed.ts"
import { command, describeWithRedis, redisServerWith } from "../redis.ts"
import { pages, SNIPPET, synced } from "./snippets.ts"

const read = (file: string) => readFileSync(file, "utf8")

const anchorsOf = (page: string) =>
  [...read(page).matchAll(/^#+ (.*)$/gm)].map(([, title]) =>
    title.toLowerCase().replace(/[^\w -]/g, "").replaceAll(" ", "-")
  )

describe.each(pages)("%s", (page) => {
  it("has only snippets that come from a file, as that file is now (npm run docs:sync)", () => {
    assert.strictEqual(read(page), synced(page))
    assert.notMatch(read(page).replace(SNIPPET, ""), /^ *```(ts|typescript)/m)
  })

  it("has no broken link", () => {
    const broken = [...read(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)/g)].filter(([, path, anchor]) => {
      const target = path === "" ? page : join(dirname(page), path)
      return !existsSync(target) || (anchor !== undefined && !anchorsOf(target).includes(anchor))
    })
    assert.deepStrictEqual(broken.map(([link]) => link), [])
  })
})

const programs = readdirSync("examples/docs").filter((file) => /(?<!\.test)\.ts$/.test(file)).map((file) =>
  `examples/docs/${file}`
)
const needsRedis = (file: string) => read(file).includes("REDIS_URL")

const compiled = installedProject("examples/docs", ["echarts", "express", "fastify", "redis"])

const run = async (file: string, env = {}) => {
  const options = { env: { ...process.env, ...env }, timeout: 170_000 }
  // A program that names its worker's TypeScript file has to run from source.
  const args = read(file).includes("import.meta.url") ? ["--import", "tsx", file] : [compiled(basename(file, ".ts"))]
  const { stderr, stdout } = await execute(process.execPath, args, options)
  // On a slow machine a simulation reports its progress there.
  assert.strictEqual(stderr.replace(/^Simulated .* requests\n/gm, ""), "")
  return stdout
}

const README = "examples/docs/readme.ts"

it.each(programs.filter((file) => !needsRedis(file) && file !== README))("%s runs", async (file) => {
  await run(file)
})

it("the README's example prints what it says", async () => {
  const result = "[ 'charged', 'declined', 'unknown', 'not charged' ]"
  assert.include(read(README), result)
  assert.include(await run(README), result)
})

it.effect("the manual lists every metric of a dependency", () => {
  const Idle = Guard.define("idle", {
    reasons: {},
    make: () => ({ decide: () => Guard.admit(), gauges: { one: () => 1 } })
  })
  class Bare extends Dependency.Service<Bare>()("bare", {}) {}
  class Full extends Dependency.Service<Full>()("full", {
    rateLimit: { limit: 1, window: "1 second" },
    bulkhead: { limit: 1, partitions: { reports: {} } },
    guards: [Idle()],
    breaker: {},
    hedge: { delay: "1 second" },
    retry: {},
    shed: {}
  }) {}
  return Effect.map(Metric.snapshot, (metrics) => {
    const page = read("docs/observability.md")
    assert.isNotEmpty(metrics)
    assert.deepStrictEqual(metrics.map(({ id }) => id).filter((id) => !page.includes(`\`${id}\``)), [])
  }).pipe(
    Effect.provide(Layer.provide(Layer.merge(Bare.layer, Full.layer), RateLimit.layerMemory)),
    Effect.provideService(Metric.MetricRegistry, new Map())
  )
})

describeWithRedis("the manual's programs that use Redis", () => {
  const [acl] = /^user app .*$/m.exec(read("docs/redis.md"))!
  it.live.each(programs.filter(needsRedis))("%s runs under the manual's ACL", (file) =>
    Effect.gen(function*() {
      const server = yield* redisServerWith({ config: () => [acl] })
      yield* Effect.promise(() => run(file, { REDIS_URL: server.url.replace("//", "//app:PASSWORD@") }))
      assert.deepStrictEqual(yield* command(server, "ACL", "LOG"), [])
    }))
})
