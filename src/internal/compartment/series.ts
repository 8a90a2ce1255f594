import type * as Context from "effect/Context"
import * as Metric from "effect/Metric"
import { BOUNDARIES, Histogram } from "./Histogram.ts"
import { type Aggregate, type Reader, storeOf } from "./SeriesStore.ts"

type Attributes = Readonly<Record<string, string>>

/** Adds `sources` to one series, which reads them on each scrape, until the result is removed. */
export type Series<T> = (
  sources: ReadonlyArray<T>,
  attributes: Attributes,
  context: Context.Context<never>
) => Metric.Registration

const fold = <Value, A>(reader: Reader<Value> | undefined, result: A, add: (result: A, value: Value) => A): A => {
  for (; reader !== undefined; reader = reader.next) result = add(result, reader.read(reader.source))
  return result
}

const plus = (a: number, b: number): number => a + b

const gaugeSum: Aggregate<number, Metric.GaugeState<number>> = { state: (first) => ({ value: fold(first, 0, plus) }) }

const gaugeMax: Aggregate<number, Metric.GaugeState<number>> = {
  state: (first) => ({ value: fold(first, -Infinity, Math.max) })
}

class CounterTotal implements Aggregate<number, Metric.CounterState<number>> {
  private closed = 0
  private reported = 0

  state(first: Reader<number> | undefined): Metric.CounterState<number> {
    // Fractions added in a new order can round lower, and Prometheus takes the smallest fall for a restart.
    this.reported = Math.max(this.reported, this.closed + fold(first, 0, plus))
    return { count: this.reported, incremental: true }
  }

  retain(value: number): void {
    this.closed += value
  }
}

class HistogramTotal implements Aggregate<Histogram, Metric.HistogramState> {
  private readonly closed = new Histogram()
  private reportedSum = 0

  state(first: Reader<Histogram> | undefined): Metric.HistogramState {
    const state = Histogram.stateOf(fold(first, [this.closed], (all, live) => (all.push(live), all)))
    // Rounding must not lower it, as for a counter.
    this.reportedSum = Math.max(this.reportedSum, state.sum)
    return { ...state, sum: this.reportedSum }
  }

  retain(value: Histogram): void {
    this.closed.add(value)
  }
}

const seriesOf =
  <T, Value, State>(
    metricWith: (attributes: Attributes) => Metric.Metric<number, State>,
    makeAggregate: () => Aggregate<Value, State>,
    read: (source: T) => Value
  ): Series<T> =>
  (sources, attributes, context) => {
    const metric = metricWith(attributes)
    const added = sources.map((source) =>
      storeOf(context).add(metric, context, makeAggregate(), { source, read, previous: undefined, next: undefined })
    )
    return { remove: () => added.forEach((registration) => registration.remove()) }
  }

/** The name gets `.total`: Effect's Prometheus exporter does not add the suffix that Prometheus expects. */
export const counter = <T>(
  name: string,
  description: string,
  read: (source: T) => number,
  own?: Attributes
): Series<T> =>
  seriesOf(
    (shared) => Metric.counter(`${name}.total`, { description, attributes: { ...shared, ...own }, incremental: true }),
    () => new CounterTotal(),
    read
  )

/** Sources that share a name add up, except for a ratio (`unit: "1"`), where the highest shows. */
export const gauge = <T>(name: string, description: string, read: (source: T) => number, own?: Attributes): Series<T> =>
  seriesOf(
    (shared) => Metric.gauge(name, { description, attributes: { ...shared, ...own } }),
    () => own?.unit === "1" ? gaugeMax : gaugeSum,
    read
  )

export const histogram = <T>(name: string, description: string, read: (source: T) => Histogram): Series<T> =>
  seriesOf(
    (shared) => Metric.histogram(name, { description, attributes: { ...shared, unit: "s" }, boundaries: BOUNDARIES }),
    () => new HistogramTotal(),
    read
  )
