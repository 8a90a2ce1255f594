import * as Context from "effect/Context"
import * as Metric from "effect/Metric"
import { type Linked, List } from "../collections/List.ts"

/** One policy's part in a series. A scrape spends its time on fetching objects from memory, so it has few to follow. */
export interface Reader<Value> extends Linked<Reader<Value>> {
  readonly source: unknown
  read(source: unknown): Value
}

/** Turns the values of the policies that share a series into the state that an exporter reads. */
export interface Aggregate<Value, State> {
  /** `first` leads the list of the live ones. */
  state(first: Reader<Value> | undefined): State
  /** Keeps the last value of a policy that closes. A gauge has none, since it describes only what is live. */
  retain?(value: Value): void
}

interface Entry<Value, State> {
  readonly key: string
  readonly aggregate: Aggregate<Value, State>
  readonly readers: List<Reader<Value>>
  registration: Metric.Registration | undefined
  wasScraped: boolean
}

/** About 250 bulkheads' worth. Each one kept costs every scrape a little. */
const MAX_CLOSED = 5000

const ignore = (): void => {}

/**
 * The series of one `MetricRegistry`. A counter or histogram outlives its policies: an exporter would take a fall for a
 * restart, and its last export may come after they have closed.
 *
 *     live <-> closed -> hidden -> forgotten     (a policy of the same name makes a hidden one live too)
 */
export class SeriesStore {
  private readonly entries = new Map<string, Entry<unknown, unknown>>()
  /** Exported with no live policy. Oldest first. */
  private readonly closed = new Set<Entry<unknown, unknown>>()
  /**
   * Over the bound and no longer exported, but in the last scrape. They are kept until a scrape has gone without them, or
   * one that came back would seem to have fallen. There are never more than that scrape had.
   */
  private readonly hidden = new Set<Entry<unknown, unknown>>()

  /** Adds `reader` to the series of `metric`, until the result is removed. */
  add<Value, State>(
    metric: Metric.Metric<number, State>,
    context: Context.Context<never>,
    aggregate: Aggregate<Value, State>,
    reader: Reader<Value>
  ): Metric.Registration {
    const attributes = { ...metric.attributes, ...Context.get(context, Metric.CurrentMetricAttributes) }
    const key = JSON.stringify([metric.id, Object.entries(attributes).sort(([a], [b]) => a < b ? -1 : 1)])
    const entry = this.entries.get(key) as Entry<Value, State> | undefined ??
      { key, aggregate, readers: new List(), registration: undefined, wasScraped: false }
    if (entry.readers.first === undefined) this.open(entry, metric, context)
    entry.readers.push(reader)
    return { remove: () => this.remove(entry, reader) }
  }

  // Apart from `add`, because a closure made there would share its scope and keep `reader`, and so the policy, alive.
  private open<Value, State>(
    entry: Entry<Value, State>,
    metric: Metric.Metric<number, State>,
    context: Context.Context<never>
  ): void {
    this.entries.set(entry.key, entry)
    this.closed.delete(entry)
    this.hidden.delete(entry)
    const hooks = { get: () => this.scrape(entry), update: ignore, modify: ignore }
    entry.registration = Metric.registerUnsafe(metric, context, hooks)
  }

  private scrape<Value, State>(entry: Entry<Value, State>): State {
    if (this.hidden.size > 0) this.hidden.forEach((hidden) => this.forget(hidden))
    entry.wasScraped = true
    return entry.aggregate.state(entry.readers.first)
  }

  private remove<Value, State>(entry: Entry<Value, State>, reader: Reader<Value>): void {
    if (reader.previous === undefined && entry.readers.first !== reader) return
    entry.readers.remove(reader)
    entry.aggregate.retain?.(reader.read(reader.source))
    if (entry.readers.first !== undefined) return
    if (entry.aggregate.retain === undefined) return this.forget(entry)
    this.closed.add(entry)
    if (this.closed.size <= MAX_CLOSED) return
    const [oldest] = this.closed
    this.closed.delete(oldest)
    if (!oldest.wasScraped) return this.forget(oldest)
    oldest.registration!.remove()
    this.hidden.add(oldest)
  }

  private forget(entry: Entry<unknown, unknown>): void {
    entry.registration!.remove()
    this.hidden.delete(entry)
    this.entries.delete(entry.key)
  }
}

const stores = new WeakMap<Metric.MetricRegistry, SeriesStore>()

export const storeOf = (context: Context.Context<never>): SeriesStore => {
  const metrics = Context.get(context, Metric.MetricRegistry)
  let store = stores.get(metrics)
  if (store === undefined) stores.set(metrics, store = new SeriesStore())
  return store
}
