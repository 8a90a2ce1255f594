import type * as Effect from "effect/Effect"
import type { Kind, Registry } from "../../compartment/Registry.ts"
import { type Change, without } from "./Change.ts"
import type { ChangeError } from "./ChangeError.ts"
import { type LiveOptions, optionsKind } from "./LiveOptions.ts"

// How controls find what they are for. Both ends meet in the Registry, so the order of their layers does not matter.

/** Makes the next controls of a name from its present ones. `now` is on the clock that they expire by. */
export type Edit = (controls: ReadonlyArray<Change>, now: number) => ReadonlyArray<Change>

/** Keeps the controls for many processes. */
export interface Channel {
  /** With their expiry on a clock that now reads `now`. */
  controlsOf(name: string, now: number): ReadonlyArray<Change>
  /** It has reached this process by the time that it succeeds. */
  edit(name: string, edit: Edit, options: { readonly resetsBreaker: boolean }): Effect.Effect<void, ChangeError>
}

export const channelKind: Kind<Channel> = { id: "control channel", series: () => [] }

/** A channel is for every name. */
export const ALL = "*"

export const channelOf = (registry: Registry): Channel | undefined => registry.find(channelKind, ALL)?.sources.at(-1)

export const livesOf = (registry: Registry, name: string): Array<LiveOptions> => [
  ...registry.find(optionsKind, name)?.sources ?? []
]

export const namesIn = (registry: Registry): Array<string> =>
  [...registry.groups.values()].flatMap(({ kind, name }) => kind.id === optionsKind.id ? name : [])

/** Policies that stand by themselves can share a name, and each takes only the values that are for it. */
export const shareOf = (
  live: LiveOptions,
  all: ReadonlyArray<LiveOptions>,
  controls: ReadonlyArray<Change>
): Array<Change> =>
  without(
    controls,
    controls.flatMap(({ values }) => values)
      .filter(({ path: [key] }) => !live.hasPolicy(key) && all.some((other) => other.hasPolicy(key)))
  )

/** Gives everything of this name the controls that `controlsFor` has for it. */
export const impose = (
  registry: Registry,
  name: string,
  controlsFor: (live: LiveOptions) => ReadonlyArray<Change>
): void => {
  const all = livesOf(registry, name)
  for (const live of all) live.set({ controls: shareOf(live, all, controlsFor(live)) })
}
