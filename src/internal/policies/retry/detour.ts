import type { CallInfo } from "../../kernel/Frame.ts"

/** Knows other places for a call's next attempt, where one place's `retryAfter` does not hold. */
export interface Detour {
  /** The milliseconds until some place takes the call. The retry gives up if that is more than `longest`. */
  waitFor(asked: number, longest: number, now: number): number
}

const detours = new WeakMap<CallInfo, Detour>()

export const offerDetour = (call: CallInfo, detour: Detour): void => void detours.set(call, detour)

export const detourOf = (call: CallInfo | undefined): Detour | undefined => call && detours.get(call)
