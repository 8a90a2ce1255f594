import * as Effect from "effect/Effect"
import * as Tracer from "effect/Tracer"
import type { AnyFiber } from "./clock.ts"

/** Hears what the fibers that have its tracer do. */
export interface Listener {
  /** An `Effect.promise` or `Effect.tryPromise` is about to start. */
  onPromise(fiber: AnyFiber): void
  onSpan(span: Tracer.Span): void
}

/** Sleeping, waiting for a fiber and starting a promise are one primitive. Only the function in it tells them apart. */
const sourceOf = (primitive: object): string | undefined =>
  (primitive as { readonly register?: () => void }).register?.toString()

const never = (): Promise<never> => new Promise(() => {})

const PROMISES = [sourceOf(Effect.promise(never)), sourceOf(Effect.tryPromise(never))]

/** `tracer`, with a listener. A tracer is the one service that sees each step of a fiber. */
export const overheard = (tracer: Tracer.Tracer, listener: Listener): Tracer.Tracer =>
  Tracer.make({
    span: (options) => {
      const span = tracer.span(options)
      listener.onSpan(span)
      return span
    },
    context: (primitive, fiber) => {
      const source = sourceOf(primitive)
      if (source !== undefined && PROMISES.includes(source)) listener.onPromise(fiber)
      return tracer.context === undefined
        ? primitive["~effect/Effect/evaluate"](fiber)
        : tracer.context(primitive, fiber)
    }
  })
