import type * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { memoryControls } from "./control/stores.ts"
import { Ledger } from "./Ledger.ts"
import type { Store } from "./protocol.ts"

export const memoryStore = (clock: Clock.Clock): Store => {
  const ledgers = new Map<string, Ledger>()
  const listeners = new Map<string, () => void>()
  /** A ledger goes with its last instance, and tokens have to rise past it even if the clock stands still. */
  let highestToken = 0
  return {
    exchange: (report) =>
      Effect.suspend(() => {
        const ledger = ledgers.get(report.name) ?? new Ledger(highestToken)
        const { answer, woken } = ledger.exchange(report, clock.currentTimeMillisUnsafe())
        highestToken = Math.max(highestToken, ledger.token)
        if (ledger.entries.size === 0) ledgers.delete(report.name)
        else ledgers.set(report.name, ledger)
        for (const instance of woken) listeners.get(instance)?.()
        return answer === undefined ? Effect.fail("the report was overtaken") : Effect.succeed(answer)
      }),
    controls: memoryControls(clock),
    listen: (_name, instance, wake) =>
      Effect.callback(() => {
        listeners.set(instance, wake)
        return Effect.sync(() => listeners.delete(instance))
      })
  }
}
