import type * as Effect from "effect/Effect"
import type * as Schema from "effect/Schema"
import type { Classifier } from "../compartment/Classifier.ts"
import type { Reporter } from "../compartment/Reporter.ts"
import type { AnyFiber } from "../runtime/clock.ts"
import type { Drainable } from "./drain.ts"
import type { Wrap } from "./policy.ts"

// How a kind of policy takes part in a `Dependency`, which knows its policies only through these.

/** What one call has asked for, checked, with durations in milliseconds. */
export interface CallSettings {
  readonly idempotent: boolean
  readonly timeout?: number | undefined
  readonly deadline?: number | undefined
  readonly retry?: boolean | undefined
  readonly hedge?: boolean | undefined
  /** As the user wrote it: the rate limit checks it. */
  readonly cost?: unknown
}

/** The dependency that a policy is being made for. */
export interface Owner {
  readonly reporter: Reporter
  readonly classifier: Classifier
  /** All its checked options. */
  readonly options: Readonly<Record<string, unknown>>
  /** Its policies that are further out, by key. */
  readonly policies: Readonly<Record<string, unknown>>
}

export interface Definition<Options = never> {
  /** Its key among a dependency's options, in code and in configuration. */
  readonly key: string
  readonly schema: Schema.Codec<unknown, unknown>
  /** The checked values of options that are left out, for the status to show. */
  readonly defaults?: object | ((options: Options) => object) | undefined
  /** It is made even where the key is absent, as a single call can ask for it. */
  readonly always?: boolean
  readonly make: (options: Options, owner: Owner) => Effect.Effect<Wrap, unknown, unknown>
}

export const defaultsFor = ({ defaults }: Pick<Definition, "defaults">, options: unknown): object | undefined =>
  typeof defaults === "function" ? options === undefined ? undefined : defaults(options as never) : defaults

/** What a dependency can ask of a policy, beyond applying it. */
export interface Hooks {
  /** The policy for a call with these settings, or `undefined` to leave it out. */
  readonly forCall?: (settings: CallSettings) => Wrap | undefined
  /** Goes around all the policies, to turn away before any wait a call that this one could never start. */
  readonly beforeCall?: (settings: CallSettings) => Wrap | undefined
  /** Takes its new options, already checked, and keeps its state. It cannot fail. */
  readonly update?: (options: never, owner: Owner) => void
  /** Comes before `update`, for each of its options that was given, changed or not. That ends what was set by hand. */
  readonly overrule?: (option: string) => void
  /** The options that a `resize` has replaced, for as long as it holds. */
  readonly resized?: () => object | undefined
  /** Its error for a call that comes after the dependency has closed. */
  readonly refuseAsClosed?: (caller: AnyFiber) => unknown
  /** Closes with the dependency, once that has no calls left or no time. */
  readonly drainable?: Drainable
  /** Runs once it has been halted. */
  readonly afterDrain?: Effect.Effect<void>
  /** The time that it was given to drain. */
  readonly drainMillis?: () => number | undefined
  /** Makes its queue refuse what it cannot serve in time. */
  readonly shedBacklog?: () => void
  /** It has permits, and so counts abandoned work and refuses overdue calls by itself. */
  readonly hasPermits?: boolean
  /** It refuses nothing, and runs around the real work whatever the mode. */
  readonly inEveryMode?: boolean
  readonly partitions?: ReadonlyArray<string>
}

const hooks = new WeakMap<object, Hooks>()

export const withHooks = <P>(policy: P, own: Hooks): P => {
  hooks.set(policy as object, { ...hooksOf(policy as object), ...own })
  return policy
}

export const hooksOf = (policy: object): Hooks => hooks.get(policy) ?? {}
