/** What an error says about the call that raised it. */
export type Verdict = "answer" | "throttled" | "unsent" | "failure"

/** How many wrappers are looked through. An SDK's error around Effect's around `fetch`'s is about six. */
export const MAX_DEPTH = 16

/** A property of anything that was thrown, which may be `null` or have a getter that throws. */
export const field = (value: unknown, key: string): unknown => {
  try {
    return (value as Record<string, unknown> | null | undefined)?.[key]
  } catch {
    return undefined
  }
}

/** A table from lists of tags or codes. */
export const tableOf = (lists: { readonly [V in Verdict]?: ReadonlyArray<unknown> }): ReadonlyMap<unknown, Verdict> =>
  new Map(Object.entries(lists).flatMap(([verdict, keys]) => keys.map((key) => [key, verdict as Verdict])))
