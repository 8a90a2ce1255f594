import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Formatter from "effect/Formatter"
import { type AnyFiber, clockOf } from "../runtime/clock.ts"
import { spanOf } from "../runtime/fibers.ts"
import { logSafely, safeText } from "../runtime/secrets.ts"
import { Broadcast } from "./Broadcast.ts"
import { thrownBy } from "./Classifier.ts"
import type { Event } from "./Event.ts"
import { registryOf } from "./Registry.ts"

/** The `compartment` of policies that were given no name. */
export const UNNAMED = "unnamed"

export type Mode = "enforce" | "observe" | "off"

/** The fiber stands in for an observed call, so nothing that happens to it is reported as having happened. */
export const InShadow: Context.Reference<boolean> = Context.Reference("effect-bulkhead/InShadow", {
  defaultValue: () => false
})

const MAX_ERROR_TEXT = 500

const textOf = (error: unknown): string =>
  safeText(error instanceof Error && error.message !== "" ? `${error.name}: ${error.message}` : Formatter.format(error))
    .slice(0, MAX_ERROR_TEXT)

export const annotate = (fiber: AnyFiber, key: string, value: unknown): void => {
  const span = spanOf(fiber)
  if (span?._tag === "Span" && span.status._tag !== "Ended" && !fiber.getRef(InShadow)) span.attribute(key, value)
}

/** How a policy's synchronous code reaches events, logs and spans. */
export class Reporter {
  readonly name: string
  mode: Mode = "enforce"
  private lastError: unknown = undefined
  private lastErrorAt: number | undefined = undefined
  private readonly context: Context.Context<never> | undefined
  private readonly events: Broadcast<Event>

  /** With no `context` it reports nothing, which suits a gate inside another policy. */
  constructor(name: string, context?: Context.Context<never>) {
    this.name = name
    this.context = context
    this.events = context === undefined ? new Broadcast() : registryOf(context).events
  }

  get isNamed(): boolean {
    return this.name !== UNNAMED
  }

  get isSilent(): boolean {
    return this.context === undefined
  }

  /** Its part of the compartment's status. */
  get status(): { readonly lastError?: { readonly at: string; readonly message: string } } {
    if (this.lastErrorAt === undefined) return {}
    return { lastError: { at: new Date(this.lastErrorAt).toISOString(), message: textOf(thrownBy(this.lastError)) } }
  }

  /** Keeps the error of a call that failed or timed out, until the next. */
  noteFailure(error: unknown, fiber: AnyFiber): void {
    if (fiber.getRef(InShadow)) return
    this.lastError = error
    this.lastErrorAt = clockOf(fiber).currentTimeMillisUnsafe()
  }

  emit(event: Event): void {
    if (this.events.isHeard) this.events.publish(event)
  }

  /** Logs with the loggers that the policy was made with. */
  log(entry: Effect.Effect<void>): void {
    if (this.context === undefined) return
    const annotations = { compartment: this.name, ...this.mode !== "enforce" && { mode: this.mode } }
    Effect.runForkWith(this.context)(Effect.annotateLogs(logSafely(entry), annotations))
  }
}

export const makeReporter = (name: string = UNNAMED): Effect.Effect<Reporter> =>
  Effect.map(Effect.context<never>(), (context) => new Reporter(name, context))
