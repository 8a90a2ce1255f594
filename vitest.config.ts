import { availableParallelism } from "node:os"
import { fileURLToPath } from "node:url"
import { defineConfig } from "vitest/config"
import { BaseSequencer, type TestSpecification } from "vitest/node"

// Vitest's failure reporter calls Map.groupBy, which Node 20 lacks.
if (!("groupBy" in Map)) {
  Object.assign(Map, {
    groupBy: <A, K>(items: Iterable<A>, keyOf: (item: A, index: number) => K) =>
      [...items].reduce((groups, item, index) => {
        const key = keyOf(item, index)
        return groups.set(key, [...groups.get(key) ?? [], item])
      }, new Map<K, Array<A>>())
  })
}

const startsProcesses = ({ moduleId }: TestSpecification) => /\/test\/(docs|fleet|shop|workers)\//.test(moduleId)

/** Files that start processes take longest, so they go first. On a fresh checkout Vitest would go by file size. */
class SlowFilesFirst extends BaseSequencer {
  override async sort(files: Array<TestSpecification>) {
    return (await super.sort(files)).sort((a, b) => Number(startsProcesses(b)) - Number(startsProcesses(a)))
  }
}

const src = fileURLToPath(new URL("src", import.meta.url))

export default defineConfig({
  resolve: {
    alias: [
      { find: /^effect-bulkhead$/, replacement: `${src}/index.ts` },
      { find: /^effect-bulkhead\/([a-z]+)$/, replacement: `${src}/$1/index.ts` },
      { find: /^effect-bulkhead\/((?:[a-z]+\/)?[A-Z]\w*)$/, replacement: `${src}/$1.ts` }
    ]
  },
  test: {
    include: ["{test,examples}/**/*.test.ts"],
    isolate: false,
    setupFiles: ["test/betweenFiles.ts"],
    silent: "passed-only",
    // One more than the cores, since many tests mostly wait for a server. Vitest's default on two cores is one worker.
    maxWorkers: availableParallelism() + 1,
    sequence: { sequencer: SlowFilesFirst },
    // These only catch hangs, so they allow for a machine that is many times slower than usual.
    testTimeout: 180_000,
    hookTimeout: 180_000
  }
})
