import * as Context from "effect/Context"
import type { AnyFiber } from "../runtime/clock.ts"
import { Call } from "./Call.ts"
import { frameOf, type HoldKind } from "./Frame.ts"
import { Hold } from "./Hold.ts"

// For an adapter whose calls share a connection, and so a permit, with the call around them.

/** Whether the fiber is in a session with the dependency `name`, such as a transaction. */
export type InSession = (name: string, fiber: AnyFiber) => boolean

/** A call made in a session is a part of it: it takes no permit and is never repeated alone. */
export const InSession: Context.Reference<InSession | undefined> = Context.Reference<InSession | undefined>(
  "effect-bulkhead/InSession",
  { defaultValue: () => undefined }
)

export interface RunningCall {
  /** The same for all the work that runs under one permit. */
  readonly identity: object
  /** Without one, the call puts no limit on how much runs at once. */
  readonly hasPermit: boolean
  /** Keeps the call's permits, even if it returns meanwhile. */
  hold(kind: HoldKind): { release(): void }
}

/** The call to the compartment `name` that the fiber is inside, if it still runs and its policies are enforced. */
export const runningCall = (fiber: AnyFiber, name: string): RunningCall | undefined => {
  let frame = frameOf(fiber)
  while (frame !== undefined && frame.resource?.reporter?.name !== name) frame = frame.outer
  if (frame?.isRunning !== true || frame.resource!.reporter!.mode !== "enforce") return undefined
  return { identity: frame, hasPermit: frame.resource !== frame.call, hold: (kind) => new Hold(frame, kind) }
}

/** Tells the attempts around the fiber of an effect that none of their steps reported. */
export const markEffect = (fiber: AnyFiber): void => frameOf(fiber)?.attempt?.markEffect()

/** Tells the dependency's calls around the fiber that `error` is their work's own, and says nothing of its health. */
export const excuse = (fiber: AnyFiber, name: string, error: unknown): void => {
  for (let frame = frameOf(fiber); frame !== undefined; frame = frame.parent) {
    if (frame.call?.reporter.name === name) frame.attempt!.excuse(error)
  }
}

/** Lets the fiber end a step that cannot be interrupted, and return its result, before the timeouts that wait for it. */
export const finishStepFirst = (fiber: AnyFiber): () => void => {
  const ends: Array<() => void> = []
  for (let frame = frameOf(fiber); frame?.isRunning === true && frame.fiber === fiber; frame = frame.parent) {
    if (frame instanceof Call && frame.limit !== undefined) {
      if (frame.limit.abandon) break
      ends.push(frame.finishStepFirst())
    }
    fiber = frame.caller
  }
  return () => ends.forEach((end) => end())
}

/**
 * Makes the dependency's call around the fiber one that is repeated only if it had no effect, whatever its options say.
 * It answers false in a hedge of that call, which must not open a session beside that of the first attempt.
 */
export const beginSession = (fiber: AnyFiber, name: string): boolean => {
  let isHedge = false
  for (let frame = frameOf(fiber); frame !== undefined; frame = frame.parent) {
    if (frame.call?.reporter.name !== name) continue
    frame.attempt!.isIdempotent = false
    isHedge ||= frame.noWait && frame.attempt!.number > 0
  }
  return !isHedge
}
