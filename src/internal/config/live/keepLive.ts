import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { register, registryOf } from "../../compartment/Registry.ts"
import type { Change } from "./Change.ts"
import { channelOf, impose } from "./channel.ts"
import { LiveOptions, optionsKind } from "./LiveOptions.ts"
import type { Subject } from "./Stack.ts"

/** Makes something from its options, and until the Scope closes gives it each change to them. */
export const keepLive = <A, P, E, R>(
  subject: Subject<A>,
  configured: ReadonlyArray<Change>,
  make: (options: A) => Effect.Effect<P, E, R>,
  apply: (made: P, options: A) => void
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
    const options = live.current
    const made = yield* make(options)
    live.connect(options, (next) => apply(made, next))
    yield* register(optionsKind, name, live as LiveOptions)
    const channel = channelOf(registry)
    if (channel !== undefined) impose(registry, name, ({ now }) => channel.controlsOf(name, now))
    return [made, live] as const
  })
