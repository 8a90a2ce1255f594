import * as ConfigProvider from "effect/ConfigProvider"
import * as Effect from "effect/Effect"

export interface Source {
  readonly provider: ConfigProvider.ConfigProvider
  /** Absent for a provider that `ConfigFile` did not make. */
  readonly file?: string | undefined
  /** The whole file, where `provider` is one section of it. */
  readonly whole?: ConfigProvider.ConfigProvider | undefined
}

const stacks = new WeakMap<ConfigProvider.ConfigProvider, ReadonlyArray<Source>>()

/** What `provider` is made of, lowest first. Read apart, no source hides a mistake in another. */
export const sourcesOf = (provider: ConfigProvider.ConfigProvider): ReadonlyArray<Source> =>
  stacks.get(provider) ?? [{ provider }]

/** `ConfigProvider.orElse`, but it lists the keys of both. */
export const overlay = (top: ConfigProvider.ConfigProvider, source: Source): ConfigProvider.ConfigProvider => {
  const provider = ConfigProvider.make((path) =>
    Effect.zipWith(
      top.load(path),
      source.provider.load(path),
      (over, under) =>
        over?._tag === "Record" && under?._tag === "Record"
          ? ConfigProvider.makeRecord(new Set([...over.keys, ...under.keys]), over.value)
          : over ?? under
    )
  )
  stacks.set(provider, [source, ...sourcesOf(top)])
  return provider
}
