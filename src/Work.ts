/**
 * For work that can outlive its fiber. A promise cannot be interrupted: `Effect.promise` ends its fiber while the
 * promise runs on, and a limit that counts fibers no longer sees it.
 *
 * @module
 */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Predicate from "effect/Predicate"
import type * as Scope from "effect/Scope"
import { Current, frameOf } from "./internal/kernel/Frame.ts"
import { Hold, reportLate } from "./internal/kernel/Hold.ts"

type Evaluate<A> = (signal: AbortSignal) => PromiseLike<A>

const isAbort = (error: unknown): boolean => Predicate.hasProperty(error, "name") && error.name === "AbortError"

const fromPromise = <A, E>(evaluate: Evaluate<A>, onError: (error: unknown) => Exit.Exit<never, E>) =>
  Effect.callback<A, E>((resume) => {
    const fiber = Fiber.getCurrent()!
    const frame = frameOf(fiber)
    const { context } = fiber
    const hold = new Hold(frame)
    frame?.attempt?.stepStarted(true)
    // As in Effect, only a function that declares the signal pays for one.
    const controller = evaluate.length === 0 ? undefined : new AbortController()
    let state: "running" | "interrupted" | "settled" = "running"
    const settle = (result: Effect.Effect<A, E>): void => {
      if (state === "interrupted") {
        Effect.runForkWith(context)(result).addObserver((exit) => reportLate(frame, context, exit))
      }
      state = "settled"
      hold.release()
      resume(
        frame?.attempt === undefined
          ? result
          : Effect.onExitPrimitive(result, (exit) => void frame.attempt!.stepEnded(true, exit))
      )
    }
    const reject = (error: unknown): void =>
      settle(state === "interrupted" && isAbort(error) ? Exit.interrupt() : Effect.suspend(() => onError(error)))
    try {
      evaluate(controller?.signal as AbortSignal).then((value) => settle(Exit.succeed(value)), reject)
    } catch (error) {
      reject(error)
    }
    return Effect.sync(() => {
      if (state === "settled") return
      state = "interrupted"
      hold.orphan()
      controller?.abort()
    })
  })

/**
 * `Effect.promise` that holds the enclosing permits until the promise settles. On interruption it aborts the signal and
 * lets the caller go at once.
 */
export const promise = <A>(evaluate: (signal: AbortSignal) => PromiseLike<A>): Effect.Effect<A> =>
  fromPromise(evaluate, Exit.die)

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
  typeof options === "function"
    ? fromPromise(
      options,
      (cause) => Exit.fail(new Cause.UnknownError(cause, "An error occurred in Work.tryPromise") as E)
    )
    : fromPromise(options.try, (error) => Exit.fail(options.catch(error)))

/**
 * Holds the enclosing permits, up to the nearest `Dependency`, until the current Scope closes.
 *
 * @example
 * bulkhead(Effect.forkDetach(Effect.scoped(Effect.andThen(Work.hold, upload)), { startImmediately: true }))
 */
export const hold: Effect.Effect<void, never, Scope.Scope> = Effect.asVoid(Effect.acquireRelease(
  Effect.withFiberSucceed((fiber) => new Hold(frameOf(fiber))),
  (hold) => Effect.sync(() => hold.release())
))

/**
 * Runs work as if no policy enclosed it: no deadline applies, it holds no enclosing permit, and no holder is taken to
 * be waiting for it. For background jobs, and for uninterruptible steps that have to run past a deadline.
 */
export const detach = <A, E, R>(work: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
  Effect.provideService(work, Current, undefined)
