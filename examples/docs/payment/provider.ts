import { Effect } from "effect"

// Stand-ins for a payment provider's SDK and for a table of payments. A payment's id says how the provider treats it.

export class Declined extends Error {}

/** The idempotency key of each charge that was made. */
export const charges: Array<string> = []

export let answerSlowCharges: () => void
const slowAnswer = new Promise<void>((resolve) => answerSlowCharges = resolve)

const reset = () => Object.assign(new Error("The connection was reset"), { code: "ECONNRESET" })

export const provider = {
  async charge({ idempotencyKey: key }: { readonly cents: number; readonly idempotencyKey: string }): Promise<void> {
    if (key === "declined") throw new Declined()
    if (key === "never arrives") throw reset()
    const isRepeat = charges.includes(key)
    if (!isRepeat) charges.push(key)
    if (key === "always reset" || (key === "reset once" && !isRepeat)) throw reset()
    if (key === "slow") await slowAnswer
  },
  wasCharged: async (key: string): Promise<boolean> => charges.includes(key)
}

type State = "unknown" | "charged" | "declined" | "not charged"

const rows = new Map<string, State>()

export const ledger = {
  /** Adds a row unless there is one, and says whether it did. */
  insert: (id: string, state: State) => Effect.sync(() => !rows.has(id) && Boolean(rows.set(id, state))),
  set: (id: string, state: State) => Effect.sync(() => void rows.set(id, state)),
  get: (id: string) => Effect.sync(() => rows.get(id))
}
