import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import type * as Scope from "effect/Scope"
import { register, registryOf } from "../../compartment/Registry.ts"
import { hooksOf } from "../../kernel/Definition.ts"
import type { Change } from "./Change.ts"
import { channelOf, impose } from "./channel.ts"
import { LiveOptions, optionsKind } from "./LiveOptions.ts"
import type { Subject } from "./Stack.ts"

interface Follower<A> {
  /** Has each policy under its key. */
  readonly policies: object
  readonly apply: (options: A) => void
}

/** Makes something from its options, and until the Scope closes gives it each change to them. */
export const keepLive = <A, P, E, R>(
  subject: Subject<A>,
  configured: ReadonlyArray<Change>,
  make: (options: A) => Effect.Effect<P, E, R>,
  follower: (made: P) => Follower<A>
): Effect.Effect<readonly [P, LiveOptions<A>], E, R | Scope.Scope> =>
  Effect.gen(function*() {
    const owner = yield* Effect.fiber
    const { name } = subject
    const registry = registryOf(owner.context)
    const live = new LiveOptions(subject, configured, owner)
    yield* Effect.addFinalizer(() => Effect.sync(() => live.close()))
    // Before it is made: a process that joined with the limit in its code would lower the whole fleet's.
    const controls = channelOf(registry)?.controlsOf(name, live.now) ?? []
    if (controls.length > 0) {
      live.set({ controls: controls.filter((control) => live.checkControl(control).length === 0) })
    }
    const made = yield* make(live.current)
    const { apply, policies } = follower(made)
    live.resized = () => ({
      bulkhead: Predicate.hasProperty(policies, "bulkhead")
        ? hooksOf(policies.bulkhead as object).resized?.()
        : undefined
    })
    live.connect((options, given) => {
      for (const [key, option] of given.map((path) => path.split("."))) {
        if (Predicate.hasProperty(policies, key)) hooksOf(policies[key] as object).overrule?.(option)
      }
      apply(options)
    })
    yield* register(optionsKind, name, live as LiveOptions)
    const channel = channelOf(registry)
    if (channel !== undefined) impose(registry, name, ({ now }) => channel.controlsOf(name, now))
    return [made, live] as const
  })
