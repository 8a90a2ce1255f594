import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Predicate from "effect/Predicate"
import type { AnyFiber } from "../runtime/clock.ts"
import type { AnyEffect, AnyExit } from "../runtime/fibers.ts"
import type { Frame } from "./Frame.ts"
import { Hold } from "./Hold.ts"
import { reportLate } from "./late.ts"
import { Step } from "./Step.ts"

export type Evaluate<A> = (signal: AbortSignal) => PromiseLike<A>

interface Listener {
  finish(exit: AnyExit): void
}

const isAbort = (error: unknown): boolean => Predicate.hasProperty(error, "name") && error.name === "AbortError"

/** `Work.promise` and `Work.tryPromise`. A policy that is given nothing else needs no fiber to run it in. */
export class PromiseWork extends Step {
  readonly evaluate: Evaluate<unknown>
  /** It holds permits like any other, but is no step of the call, and nobody wants its result. */
  readonly isCleanUp: boolean
  /** Turns what was thrown into a typed error. Without it, that is a defect. */
  private readonly toError: ((thrown: unknown) => unknown) | undefined

  constructor(evaluate: Evaluate<unknown>, toError?: (thrown: unknown) => unknown, isCleanUp = false) {
    super()
    this.isCleanUp = isCleanUp
    this.evaluate = evaluate
    this.toError = toError
  }

  run(fiber: AnyFiber, frame: Frame | undefined): AnyEffect {
    return Effect.callback<unknown, unknown>((resume) => {
      const pending = new PendingPromise(this, fiber, frame, { finish: resume })
      return Effect.sync(() => pending.abandon())
    })
  }

  exitFor(thrown: unknown): AnyExit {
    try {
      return this.toError === undefined ? Exit.die(thrown) : Exit.fail(this.toError(thrown))
    } catch (defect) {
      return Exit.die(defect)
    }
  }
}

/**
 * A promise that has been started. While somebody waits for it, that caller's permits cover it. It takes a hold of its
 * own only when it is abandoned, so a promise in a background fiber pins nothing.
 */
export class PendingPromise {
  private readonly work: PromiseWork
  private readonly frame: Frame | undefined
  private readonly context: Context.Context<never>
  private readonly controller: AbortController | undefined
  /** Undefined once the promise has settled or been abandoned. */
  private listener: Listener | undefined
  private hold: Hold | undefined = undefined

  constructor(work: PromiseWork, fiber: AnyFiber, frame: Frame | undefined, listener: Listener) {
    this.work = work
    this.frame = frame
    this.context = fiber.context
    this.listener = listener
    // As in Effect, only a function that declares the signal pays for one.
    this.controller = work.evaluate.length === 0 ? undefined : new AbortController()
    if (!work.isCleanUp) frame?.attempt?.stepStarted(true)
    const reject = (thrown: unknown): void =>
      this.settle(this.hold !== undefined && isAbort(thrown) ? Exit.interrupt() : work.exitFor(thrown))
    try {
      const { evaluate } = work
      evaluate(this.controller?.signal as AbortSignal).then((value) => this.settle(Exit.succeed(value)), reject)
    } catch (thrown) {
      reject(thrown)
    }
  }

  /** Aborts the signal. The listener hears no more, and the permits around it are held until the promise settles. */
  abandon(): void {
    if (this.listener === undefined) return
    this.listener = undefined
    this.hold = Hold.forAbandoned(this.frame)
    for (const { resource } of this.hold.frames) if (resource?.context !== undefined) resource.context = this.context
    this.controller?.abort()
  }

  private settle(exit: AnyExit): void {
    const { hold, listener } = this
    this.listener = this.hold = undefined
    if (!this.work.isCleanUp) {
      this.frame?.attempt?.stepEnded(true, exit)
      if (hold !== undefined) reportLate(hold.frames[0], this.context, exit)
    }
    hold?.release()
    listener?.finish(exit)
  }
}
