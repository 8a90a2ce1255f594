import * as Context from "effect/Context"
import type { AnyFiber } from "../runtime/clock.ts"
import { setContext } from "../runtime/fibers.ts"
import type { Frame } from "./Frame.ts"

// A protected Stream keeps its permits until its reader reads on. The reader is outside the Stream's frames, so deadlock
// detection needs this record of who reads what.

export interface OpenStream {
  /** The frames of the Stream's policies. */
  readonly frames: ReadonlyArray<Frame>
  /** The fiber that runs its source, which may itself read a protected Stream. */
  readonly sourceFiber: AnyFiber | undefined
  /**
   * Since when the Stream has waited for its reader to ask for more. Infinity while it is not waiting, and -Infinity if
   * it has waited since before `watch`.
   */
  readonly idleSince: number
  /** Starts to keep `idleSince`, which costs a reading of the clock for each chunk. */
  watch(): void
}

interface Reader {
  readonly streams: Set<OpenStream>
  /** The reader that forked this one. */
  readonly outer: Reader | undefined
}

const readers = new WeakMap<AnyFiber, Reader>()

const NearestReader = Context.Reference<Reader | undefined>("effect-bulkhead/Reader", { defaultValue: () => undefined })

/** Streams are looked up for a call that begins to wait, and it does not matter how long they were idle before that. */
const watched = <S extends Iterable<OpenStream>>(streams: S | undefined): S | undefined => {
  if (streams === undefined) return undefined
  for (const stream of streams) stream.watch()
  return streams
}

export const Reading = {
  /** The Streams that `fiber` reads, as a set to add to. The fibers that it forks from now on know of them. */
  by(fiber: AnyFiber): Set<OpenStream> {
    let outer = fiber.getRef(NearestReader)
    let reader = readers.get(fiber)
    if (reader !== undefined && reader === outer) return reader.streams
    while (outer?.streams.size === 0) outer = outer.outer
    if (reader === undefined) readers.set(fiber, reader = { streams: new Set(), outer })
    setContext(fiber, Context.add(fiber.context, NearestReader, reader))
    return reader.streams
  },

  own(fiber: AnyFiber): Iterable<OpenStream> | undefined {
    return watched(readers.get(fiber)?.streams)
  },

  /** The Streams read by the fibers that forked `fiber`. Those fibers may or may not be waiting for it. */
  around(fiber: AnyFiber): Array<OpenStream> | undefined {
    let streams: Array<OpenStream> | undefined
    for (let reader = fiber.getRef(NearestReader); reader !== undefined; reader = reader.outer) {
      if (reader.streams.size > 0) (streams ??= []).push(...reader.streams)
    }
    return watched(streams)
  },

  remove<R>(context: Context.Context<R>): Context.Context<R> {
    return Context.get(context, NearestReader) === undefined ? context : Context.omit(NearestReader)(context)
  }
}
