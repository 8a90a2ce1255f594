import { fileURLToPath } from "node:url"
import { defineConfig } from "vitest/config"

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

const src = fileURLToPath(new URL("src", import.meta.url))

export default defineConfig({
  resolve: {
    alias: [
      { find: /^effect-bulkhead$/, replacement: `${src}/index.ts` },
      { find: /^effect-bulkhead\/(.+)$/, replacement: `${src}/$1/index.ts` }
    ]
  },
  test: { include: ["{test,examples}/**/*.test.ts"], silent: "passed-only", testTimeout: 60_000, hookTimeout: 60_000 }
})
