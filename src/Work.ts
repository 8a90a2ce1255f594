/**
 * For work that can outlive its fiber. A promise cannot be interrupted: `Effect.promise` ends its fiber while the
 * promise runs on, and a limit that counts fibers no longer sees it.
 *
 * Protected work runs with its caller's services, span and interruptibility. Its permit waits for its finalizers, its
 * uninterruptible regions and its child fibers, which are interrupted when the call returns. Work that outlives its
 * caller keeps the permits of the dependency that it runs in, and none further out.
 *
 * `Cache`, `Effect.cached`, `RcMap`, `LayerMap` and request batches run one piece of work for many callers, in the
 * context of the first:
 *
 * - That caller's deadline does not cut short a wait or a retry in the shared work.
 * - A fiber that the shared work leaves running, such as a subscription, does not keep that caller's permit.
 * - A service that captured `Effect.context()` during one call is still limited by each later call that uses it.
 * - A policy around the callers does not count a lookup that outlives its first caller, as in a batch, a `Pool` or an
 *   `RcMap` with `idleTimeToLive`, or one that a later caller cancels inside the policy. Put it inside the lookup.
 * - A lookup inherits its first caller's `Execution.with`, since it cannot be told from that caller's own child. Where
 *   tenants share a value, wrap its lookup in `detach`.
 * - A `Cache` keeps a rejection like any other failure, so give failures a short time to live.
 *
 * @module
 */
import * as Cause from "effect/Cause"
import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type * as Stream from "effect/Stream"
import * as iteration from "./internal/kernel/AsyncIteration.ts"
import { detached, holdInScope } from "./internal/kernel/execution.ts"
import { PromiseWork } from "./internal/kernel/PromiseWork.ts"

const toUnknownError = (thrown: unknown) => new Cause.UnknownError(thrown, "An error occurred in Work.tryPromise")

/**
 * `Effect.promise` that holds the enclosing permits until the promise settles. On interruption it aborts the signal and
 * lets the caller go at once.
 *
 * A result that comes after that goes to `onLate` and the `LateResult` event. A late defect is logged, unless it is the
 * `AbortError` that the interruption caused. As in Effect, only a function that declares the signal gets one:
 * `(signal) => ...`, and not `(...args) => ...`.
 */
export const promise = <A>(evaluate: (signal: AbortSignal) => PromiseLike<A>): Effect.Effect<A> =>
  new PromiseWork(evaluate).effect as Effect.Effect<A>

/**
 * `Effect.tryPromise` that holds the enclosing permits until the promise settles.
 *
 * @example
 * Work.tryPromise({ try: (signal) => sdk.quote(order, { signal }), catch: (cause) => new QuoteError({ cause }) })
 */
export const tryPromise = <A, E = Cause.UnknownError>(
  options:
    | { readonly try: (signal: AbortSignal) => PromiseLike<A>; readonly catch: (error: unknown) => E }
    | ((signal: AbortSignal) => PromiseLike<A>)
): Effect.Effect<A, E> =>
  (typeof options === "function"
    ? new PromiseWork(options, toUnknownError)
    : new PromiseWork(options.try, (thrown) => options.catch(thrown))).effect as Effect.Effect<A, E>

/**
 * A Stream of an async iterable, or of a function that opens one for each run. It holds the enclosing permits until a
 * pending `next()` and the `return()` have settled. The signal is aborted when the Stream is left before its end. An
 * iterable given as a value is read once, so a retry or hedge of it fails.
 *
 * @example
 * Work.fromAsyncIterable((signal) => sdk.chat(prompt, { signal }), (cause) => new ChatError({ cause }))
 */
export const fromAsyncIterable = <A, E>(
  source: AsyncIterable<A> | ((signal: AbortSignal) => AsyncIterable<A> | PromiseLike<AsyncIterable<A>>),
  toError: (thrown: unknown) => E
): Stream.Stream<A, E> => iteration.fromAsyncIterable(source, toError) as Stream.Stream<A, E>

/**
 * Holds the enclosing permits, up to the nearest `Dependency`, until the current Scope closes. A background fiber has
 * to start before the call returns.
 *
 * @example
 * bulkhead(Effect.forkDetach(Effect.scoped(Effect.andThen(Work.hold, upload)), { startImmediately: true }))
 */
export const hold: Effect.Effect<void, never, Scope.Scope> = holdInScope("background")

/**
 * Runs work as if nothing enclosed it: it has no enclosing deadline, key or priority, it holds no enclosing permit, and no
 * holder is taken to be waiting for it. For background jobs.
 */
export const detach = <A, E, R>(work: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> => detached(work)
