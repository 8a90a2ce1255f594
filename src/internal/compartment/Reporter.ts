import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { AnyFiber } from "../runtime/clock.ts"
import { spanOf } from "../runtime/fibers.ts"
import { Broadcast } from "./Broadcast.ts"
import type { Event } from "./Event.ts"
import { registryOf } from "./Registry.ts"

/** The `compartment` of policies that were given no name. */
export const UNNAMED = "unnamed"

export const annotate = (fiber: AnyFiber, key: string, value: unknown): void => {
  const span = spanOf(fiber)
  if (span?._tag === "Span" && span.status._tag !== "Ended") span.attribute(key, value)
}

/** How a policy's synchronous code reaches events, logs and spans. */
export class Reporter {
  readonly name: string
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

  emit(event: Event): void {
    if (this.events.isHeard) this.events.publish(event)
  }

  /** Logs with the loggers that the policy was made with. */
  log(entry: Effect.Effect<void>): void {
    if (this.context !== undefined) {
      Effect.runForkWith(this.context)(Effect.annotateLogs(entry, "compartment", this.name))
    }
  }
}

export const makeReporter = (name: string = UNNAMED): Effect.Effect<Reporter> =>
  Effect.map(Effect.context<never>(), (context) => new Reporter(name, context))
