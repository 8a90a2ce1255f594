import * as Context from "effect/Context"
import type { AnyFiber } from "./clock.ts"

/** A value that is current only for a while. Later values have higher ids. */
export interface Temporary {
  readonly id: number
  readonly isLive: boolean
  /** The fiber that it was made for. */
  readonly fiber?: AnyFiber | undefined
}

interface Entry<A> {
  readonly value: A
  /** How many values were added to the context since the keys of ended ones were last dropped. */
  readonly additions: number
  /** The context that it was added in. While a child fiber has that very one, nothing captured can have been provided. */
  context: Context.Context<never> | undefined
}

/** Fibers that fork one another for ever would add a key each. More than any program's nesting. */
const MAX_ADDITIONS = 16

/**
 * A value in the fiber's context that an older one cannot hide. Providing a captured context overwrites the keys that
 * it has, so each value is also kept under a key of its own, where it is looked for unless the usual key has
 * a live one of the fiber's own.
 */
export class FiberLocal<A extends Temporary> {
  private readonly reference: Context.Reference<Entry<A> | undefined>
  private readonly prefix: string

  /** `prefix` starts the keys of single values. It is short, as a key is made for each. */
  constructor(key: string, prefix: string) {
    this.reference = Context.Reference<Entry<A> | undefined>(key, { defaultValue: () => undefined })
    this.prefix = prefix
  }

  /** The newest live value. If there is none, the ended one that the fiber was left with. */
  get(fiber: AnyFiber): A | undefined {
    const entry = fiber.getRef(this.reference)
    if (entry === undefined) return undefined
    let newest = entry.value
    if (newest.isLive && (newest.fiber === fiber || entry.context === fiber.context)) return newest
    for (const [key, value] of fiber.context.mapUnsafe as ReadonlyMap<string, A>) {
      if (key.startsWith(this.prefix) && value.isLive && (!newest.isLive || value.id > newest.id)) newest = value
    }
    return newest
  }

  isIn(fiber: AnyFiber, value: A | undefined): boolean {
    return fiber.getRef(this.reference)?.value === value
  }

  /** The fiber's context, with `value` as the current one. */
  add(fiber: AnyFiber, value: A): Context.Context<never> {
    const additions = ((fiber.getRef(this.reference)?.additions ?? 0) + 1) % MAX_ADDITIONS
    const context = additions === 0 ? this.filter(fiber.context, (other) => other.isLive) : fiber.context
    const withOwnKey = Context.addUnsafe(context, this.prefix + value.id, value)
    const entry: Entry<A> = { value, additions, context: undefined }
    return entry.context = Context.addUnsafe(withOwnKey, this.reference.key, entry)
  }

  /** A quicker `remove`, for work that captures no context. */
  hide<R>(context: Context.Context<R>): Context.Context<R> {
    return Context.add(context, this.reference, undefined)
  }

  /** The context with no value at all, so that it can neither find one nor hide one. */
  remove<R>(context: Context.Context<R>): Context.Context<R> {
    return Context.get(context, this.reference) === undefined ? context : this.filter(context, () => false)
  }

  private filter<R>(context: Context.Context<R>, keep: (value: A) => boolean): Context.Context<R> {
    const services = new Map(context.mapUnsafe)
    services.delete(this.reference.key)
    for (const [key, value] of services) if (key.startsWith(this.prefix) && !keep(value)) services.delete(key)
    return Context.makeUnsafe(services)
  }
}
