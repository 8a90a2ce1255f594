import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as References from "effect/References"
import * as Tracer from "effect/Tracer"
import { InShadow } from "../compartment/Reporter.ts"
import type { Frame } from "./Frame.ts"
import { identify } from "./late.ts"

// Where in the program a call comes from, for the people who have to find it.

/** The context that the frame's work runs in now or, if it has no fiber any more, last ran in. */
export const contextOf = (frame: Frame): Context.Context<never> =>
  (frame.isRunning ? frame.fiber?.context : undefined) ?? frame.resource?.context ?? Context.empty()

export const spanNameIn = (context: Context.Context<never>): string | undefined => {
  const span = Context.getOrUndefined(context, Tracer.ParentSpan)
  return span?._tag === "Span" ? span.name : undefined
}

/** Gives a log line the call's own annotations and span. A key is the user's text, so no log line has it. */
export const asCall = (frame: Frame, entry: Effect.Effect<void>): Effect.Effect<void> => {
  const context = contextOf(frame)
  // What is true of the real call is logged for that call.
  if (Context.get(context, InShadow)) return Effect.void
  const name = spanNameIn(context)
  const annotated = Effect.annotateLogs(entry, {
    ...Context.get(context, References.CurrentLogAnnotations),
    call: identify(frame).id,
    ...name !== undefined && { span: name }
  })
  return Effect.provideContext(
    annotated,
    Context.pick(Tracer.ParentSpan)(context as Context.Context<Tracer.ParentSpan>)
  )
}
