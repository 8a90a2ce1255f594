import { Effect, Layer, Scope } from "effect"
import { nanosPerCall, type Trial } from "./suite.ts"

/** How many calls a round makes, and from how many callers, each of which waits for one call before the next. */
export interface Load {
  readonly calls: number
  readonly callers: number
}

/** `setup` makes the policies once, and returns the call to repeat, which is told its number. */
export const effectTrial =
  <E, R = never>(
    load: Load,
    setup: Effect.Effect<(index: number) => Effect.Effect<unknown, unknown, NoInfer<R>>, E, Scope.Scope | NoInfer<R>>,
    layer = Layer.empty as Layer.Layer<R>
  ) =>
  async (): Promise<Trial> => {
    const scope = Scope.makeUnsafe()
    const run = Effect.runPromiseWith(await Effect.runPromise(Layer.buildWithScope(layer, scope)))
    const call = await run(Scope.provide(setup, scope))
    let index = 0
    const caller = Effect.gen(function*() {
      for (let i = 0; i < load.calls / load.callers; i++) yield* call(index++)
    })
    return {
      measure: nanosPerCall(load.calls, () => Promise.all(Array.from({ length: load.callers }, () => run(caller))))
    }
  }

export const promiseTrial = (load: Load, setup: () => () => Promise<unknown>) => async (): Promise<Trial> => {
  const call = setup()
  const caller = async () => {
    for (let i = 0; i < load.calls / load.callers; i++) await call()
  }
  return { measure: nanosPerCall(load.calls, () => Promise.all(Array.from({ length: load.callers }, caller))) }
}
