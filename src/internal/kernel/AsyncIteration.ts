import * as Cause from "effect/Cause"
import * as Channel from "effect/Channel"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Latch from "effect/Latch"
import * as Predicate from "effect/Predicate"
import * as Pull from "effect/Pull"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import type { AnyFiber } from "../runtime/clock.ts"
import type { AnyEffect, AnyExit } from "../runtime/fibers.ts"
import { type Frame, frameOf } from "./Frame.ts"
import { PendingPromise, PromiseWork } from "./PromiseWork.ts"
import type { AnyStream } from "./Relay.ts"

export type Source<A> = AsyncIterable<A> | ((signal: AbortSignal) => AsyncIterable<A> | PromiseLike<AsyncIterable<A>>)

/** The iterables that can be read only once and have been opened, each with what its first step threw, if it did. */
const used = new WeakMap<object, unknown>()

/** A generator or other iterator, a web stream, or a Node stream. */
const isSingleUse = (iterable: object): boolean =>
  "next" in iterable || "getReader" in iterable || "readable" in iterable

/**
 * The iterator of a Node stream does not close it before its first `next()`, or while one is pending. A server's request
 * is left open, as its socket still has to carry the response.
 */
const destroyNodeStream = (iterable: unknown): void => {
  const stream = iterable as { destroy?: unknown; pipe?: unknown; method?: unknown } | undefined
  if (typeof stream?.destroy === "function" && stream.pipe !== undefined && typeof stream.method !== "string") {
    stream.destroy()
  }
}

/** A retry would find a used iterable empty and take that for success, and a hedge would take elements from the first. */
const open = (iterable: AsyncIterable<unknown>): AsyncIterator<unknown> => {
  if (used.has(iterable)) {
    throw used.get(iterable) ??
      new Error("This iterable can be read only once. Give Work.fromAsyncIterable a function that opens a new one")
  }
  if (isSingleUse(iterable)) used.set(iterable, undefined)
  return iterable[Symbol.asyncIterator]()
}

/** One reading of an async iterable. Each `next()` and the `return()` are promises that hold the permits around them. */
class AsyncIteration {
  private readonly source: Source<unknown>
  private readonly toError: (thrown: unknown) => unknown
  private readonly controller = new AbortController()
  private iterable: AsyncIterable<unknown> | undefined = undefined
  private iterator: AsyncIterator<unknown> | undefined = undefined
  /** The latest `next()`, or the opening, while it has not settled. */
  private pending: Promise<unknown> | undefined = undefined
  /** It has ended or thrown, and so has cleaned up by itself. */
  private isDone = false

  constructor(source: Source<unknown>, toError: (thrown: unknown) => unknown) {
    this.source = source
    this.toError = toError
  }

  /** Opening counts as part of the first step, so that a first element that is refused leaves the call repeatable. */
  readonly pull: AnyEffect = Effect.suspend(() =>
    Effect.flatMap(
      new PromiseWork(() => this.pending ??= this.next(), this.toError).effect as Effect.Effect<
        IteratorResult<unknown>
      >,
      (result) => {
        this.pending = undefined
        return result.done === true ? Cause.done() : Effect.succeed([result.value])
      }
    )
  )

  /** A reader that has had enough waits for the clean-up. One that is interrupted leaves it to hold the permits. */
  close(exit: AnyExit, fiber: AnyFiber, frame: Frame | undefined): Effect.Effect<unknown> {
    if (this.isDone || (this.iterator === undefined && this.pending === undefined)) return Effect.void
    const waits = this.pending === undefined && (Exit.isSuccess(exit) || Pull.isDoneCause(exit.cause))
    const cleanedUp = Latch.makeUnsafe()
    const work = new PromiseWork(() => this.stop(), () => undefined, true)
    const cleanUp = new PendingPromise(work, fiber, frame, { finish: () => cleanedUp.openUnsafe() })
    return Effect.map(Effect.exit(waits ? Effect.interruptible(cleanedUp.await) : Effect.void), () => cleanUp.abandon())
  }

  private async next(): Promise<IteratorResult<unknown>> {
    let iterable: AsyncIterable<unknown> | undefined
    try {
      if (this.iterator === undefined) {
        const { source } = this
        iterable = (Predicate.isFunction(source) ? await source(this.controller.signal) : source) as AsyncIterable<
          unknown
        >
        this.iterator = open(iterable)
        this.iterable = iterable
        if (this.controller.signal.aborted) return { done: true, value: undefined }
      }
      const result = await this.iterator.next()
      this.isDone = result.done === true
      return result
    } catch (thrown) {
      this.isDone = true
      if (iterable !== undefined && this.iterator !== undefined && used.has(iterable)) used.set(iterable, thrown)
      throw thrown
    }
  }

  private async stop(): Promise<void> {
    this.controller.abort()
    // An iterable that is still being opened has to be closed once it is there.
    if (this.iterator === undefined) await this.pending!.catch(() => {})
    if (this.pending !== undefined) destroyNodeStream(this.iterable)
    await this.iterator?.return?.()
  }
}

export const fromAsyncIterable = (source: Source<unknown>, toError: (thrown: unknown) => unknown): AnyStream =>
  Stream.fromChannel(Channel.fromTransform((_, scope) =>
    Effect.withFiber((fiber) => {
      const iteration = new AsyncIteration(source, toError)
      const frame = frameOf(fiber)
      return Effect.as(
        Scope.addFinalizerExit(scope, (exit) => iteration.close(exit, fiber, frame)),
        iteration.pull as Effect.Effect<readonly [unknown]>
      )
    })
  ))
