import { Effect } from "effect"
import { Dependency, Guard } from "effect-bulkhead"
import { deepStrictEqual } from "node:assert"
import { query } from "./shop/provider.ts"

// #region usage
const Cap = Guard.define("cap", {
  options: { max: Guard.number({ default: 10, min: 0 }) },
  reasons: { Busy: "takes only urgent calls for now" },
  make: ({ max }) => {
    let running = 0
    return {
      decide: (call) => {
        if (running >= max && call.priority !== "high") return Guard.refuse("Busy", "1 second")
        running++
        return Guard.admit({ release: () => running-- })
      },
      update: (options) => max = options.max,
      gauges: { running: () => running }
    }
  }
})

class Exports extends Dependency.Service<Exports>()("exports", { guards: [Cap({ max: 1 })] }) {}
// #endregion

const call = (priority: "normal" | "high") =>
  query.pipe(
    Exports.with({ priority }),
    Effect.match({ onSuccess: () => "ran", onFailure: ({ reason }) => reason._tag })
  )

const calls = Effect.forEach(["normal", "normal", "high"] as const, call, { concurrency: "unbounded" })
deepStrictEqual(await Effect.runPromise(Effect.provide(calls, Exports.layer)), ["ran", "Busy", "ran"])
