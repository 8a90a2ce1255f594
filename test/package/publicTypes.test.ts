import { assert, it } from "@effect/vitest"
import { inspectPublicTypes } from "./publicTypes.ts"

const { any, hidden, visited } = inspectPublicTypes()

it("every type that the public API can give is exported by a public module", () => {
  assert.isAbove(visited, 1000)
  assert.strictEqual(hidden.join("\n"), "")
})

it("the public API has no `any`", () => assert.strictEqual(any.join("\n"), ""))
