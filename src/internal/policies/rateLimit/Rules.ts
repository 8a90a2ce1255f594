import type { QueueOptions } from "../../admission/WaitingRoom.ts"
import type { settings } from "./options.ts"

type Settings = typeof settings.Type

/** One limit over time: that on calls, or a named one. */
export interface Quota {
  /** Its key in a `Cost` and in a store. */
  readonly id: string
  /** Undefined for the limit on calls. */
  readonly name: string | undefined
  readonly limit: number
  readonly window: number
  readonly algorithm: NonNullable<Settings["algorithm"]>
  /** How long after its start a call may still be on its way to the provider. */
  readonly margin: number
  /** The same for the first calls after a quiet spell, which have to open their connections. */
  readonly coldMargin: number
}

/** A rate limit's settings, with their defaults. */
export interface Rules {
  /** The limit on calls comes first. */
  readonly quotas: ReadonlyArray<Quota>
  readonly maxPause: number
  readonly queue: QueueOptions | undefined
}

/** Calls that start within this share of a window leave it together, which bounds what any limit has to remember. */
export const SLOTS = 128

/** A quota that nobody has drawn on for this many windows is cold. */
export const COLD_AFTER = 2

/** A saturated quota goes unused by this share. */
const MARGIN_SHARE = 0.02

/** Enough for a name lookup and a TLS handshake with another continent. */
const MAX_MARGIN = 1000

const COLD_FACTOR = 10

/** A provider that wants a longer pause than `maxPause` says so again to the first call after it. */
export const defaults = { algorithm: "sliding-window", maxPause: 60_000 } as const

export const idOf = (name: string | undefined): string => name === undefined ? "calls" : `quota:${name}`

export const rulesOf = (options: Settings): Rules => {
  const { algorithm = defaults.algorithm, maxPause = defaults.maxPause, queue, quotas = {} } = options
  const quota = (name: string | undefined, { limit, window }: Pick<Quota, "limit" | "window">): Quota => {
    const margin = algorithm === "sliding-window" ? options.margin ?? Math.min(window * MARGIN_SHARE, MAX_MARGIN) : 0
    const coldMargin = Math.max(margin, Math.min(margin * COLD_FACTOR, MAX_MARGIN))
    return { id: idOf(name), name, limit, window, algorithm, margin, coldMargin }
  }
  return {
    quotas: [quota(undefined, options), ...Object.entries(quotas).map(([name, own]) => quota(name, own))],
    maxPause,
    queue
  }
}
