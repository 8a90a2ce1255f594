import { describe, it } from "@effect/vitest"
import { Context, Effect, Layer } from "effect"
import { Dependency } from "effect-bulkhead"
import type { View } from "../../../src/http/internal/dashboard/view.ts"
import { chromiumPath } from "../../chromium.ts"
import { call } from "../support.ts"

const NO_CHROMIUM = "chromium is not on PATH. On Debian: apt-get install chromium"

/** Without the browser these tests fail under CI=true, and are skipped with a notice elsewhere. */
export const describeWithChromium = (name: string, tests: () => void): void => {
  if (chromiumPath !== undefined) return void describe(name, tests)
  if (process.env.CI === "true") return it(name, () => Promise.reject(new Error(NO_CHROMIUM)))
  process.stderr.write(`Skipped "${name}": ${NO_CHROMIUM}\n`)
  describe.skip(name, tests)
}

/** A dependency that lasts for the Scope. */
export const dependency = Effect.fnUntraced(function*(name: string, options: object) {
  const typed = options as { readonly bulkhead: { readonly limit: number } }
  class Any extends Dependency.Service<Any>()(name, typed) {}
  return Context.get(yield* Layer.build(Any.layer), Any)
})

export const viewAt = (url: string, query = "", headers = {}) =>
  Effect.map(call(`${url}?part=view${query}`, { headers }), ({ text }) => JSON.parse(text) as View)

export const post = (url: string, change: unknown, headers = {}) =>
  Effect.promise(async () => {
    const init = { method: "POST", headers: { "content-type": "application/json", ...headers } }
    const response = await fetch(url, { ...init, body: JSON.stringify(change) })
    return `${response.status} ${await response.text()}`.trim()
  })
