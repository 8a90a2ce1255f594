/**
 * A dependency for code that does not use Effect: promises in, promises out.
 *
 * @module
 */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import type * as ManagedRuntime from "effect/ManagedRuntime"
import * as Scope from "effect/Scope"
import * as Dependency from "../Dependency.ts"
import type * as Rejection from "../Rejection.ts"
import { Bridge } from "./internal/Bridge.ts"

/** What one call can decide. */
export type RunOptions<O> = Omit<Dependency.CallOptions<O>, "onLate"> & Dependency.CallTimes & {
  /** Ends the wait, aborts the work's own signal, and makes the call throw this signal's reason. */
  readonly signal?: AbortSignal | undefined
  /** Hears how work ended that ran on after a timeout or an abort. */
  readonly onLate?: ((result: PromiseSettledResult<unknown>) => PromiseLike<unknown> | void) | undefined
}

/** Runs promises under a dependency's policies. */
export interface Runner<Name extends string, O> {
  /**
   * Throws what `work` throws, a rejection or a `TimeoutError`. The permit is held until the promise settles, even if
   * the caller has left. Each retry calls `work` again.
   *
   * A `run` inside another gets the outer timeout only through `signal`, and needs a second permit. If it is refused,
   * the outer one throws an error with that `cause`. If it fails, the outer one is retried only if `idempotent`.
   */
  readonly run: <A>(work: (signal: AbortSignal) => PromiseLike<A>, options?: RunOptions<O>) => Promise<A>
  /** The same for an async iterable. `timeout` is for each element, and nothing is repeated after the first. */
  readonly stream: <A>(
    open: (signal: AbortSignal) => AsyncIterable<A> | PromiseLike<AsyncIterable<A>>,
    options?: RunOptions<O>
  ) => AsyncIterable<A>
  /** Whether an error says that this dependency never started the call. */
  readonly refused: (error: unknown) => error is Extract<Dependency.Errors<Name, O>, Rejection.Rejection<Name>>
}

/** A runner that has a dependency of its own. */
export interface OwnedRunner<Name extends string, O> extends Runner<Name, O> {
  /** Refuses new calls, and gives accepted ones the `drain` time to end. */
  readonly close: () => Promise<void>
}

/** Makes it a compile error to give `dependency` options that need a layer. */
export type NeedsNoLayer<O> = [Dependency.LayerServices<O>] extends [never] ? unknown
  // The compiler tries all options at once before it has typed a callback among them.
  : unknown extends Dependency.LayerServices<O> ? unknown
  : { readonly error: "These options need a layer: declare them with Dependency.Service, and use fromService" }

/** Only a function that shows that it has no parameter is spared a signal: wrappers and mocks have a length of 0 too. */
const adapted = <A>(work: (signal: AbortSignal) => PromiseLike<A>): (signal: AbortSignal) => Promise<A> =>
  work.length === 0 && /^(async ?)?\(\) ?=>/.test(work.toString())
    ? () => Promise.resolve((work as () => PromiseLike<A>)())
    : (signal) => Promise.resolve(work(signal))

const runnerOf = <Name extends string, O>(bridge: Bridge): Runner<Name, O> => ({
  run: (work, options) =>
    typeof work === "function"
      ? bridge.run(adapted(work), options)
      : Promise.reject(new TypeError("run takes a function that starts the work, as in run(() => sdk.quote(order))")),
  stream: (open, options) => bridge.stream(open, options),
  refused: bridge.refused as Runner<Name, O>["refused"]
})

/**
 * Makes a dependency, with the options of `Dependency.Service`. Bad options throw at once. Make it once, and not for each
 * request: each has a limit of its own.
 *
 * @example
 * const delivery = dependency("delivery", { timeout: "2 seconds", bulkhead: { limit: 8 } })
 * const quote = await delivery.run((signal) => sdk.quote(order, { signal }))
 */
export const dependency = <const Name extends string, const O extends Dependency.Options>(
  name: Name,
  options: O & NoInfer<Dependency.NoExcess<O> & NeedsNoLayer<O>>
): OwnedRunner<Name, O> => {
  const service = Dependency.Service<never>()<Name, Dependency.Options>(name, options)
  const scope = Scope.makeUnsafe()
  const context = Effect.runSync(Layer.buildWithScope(service.layer as Layer.Layer<never>, scope))
  let closed: Promise<void> | undefined
  return {
    ...runnerOf<Name, O>(new Bridge(service, context)),
    close: () => closed ??= Effect.runPromise(Scope.close(scope, Exit.void))
  }
}

/**
 * Runs promises under a dependency of an Effect program, so that both share one limit. The runtime owns it, and gives it
 * its configuration, loggers and Redis.
 *
 * @example
 * const delivery = await fromService(Delivery, runtime)
 */
export const fromService = async <Self, Name extends string, O, E>(
  service: Dependency.Dependency<Self, Name, O>,
  runtime: ManagedRuntime.ManagedRuntime<NoInfer<Self>, E>
): Promise<Runner<Name, O>> => runnerOf(new Bridge(service, await runtime.context()))
