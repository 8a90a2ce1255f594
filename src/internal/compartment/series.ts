import type * as Context from "effect/Context"
import * as Metric from "effect/Metric"
import { BOUNDARIES, Histogram } from "./Histogram.ts"

type Attributes = Readonly<Record<string, string>>

/** Registers one series whose value is read on scrape from all the live `sources` of one name. */
export type Series<T> = (
  sources: ReadonlyArray<T>,
  attributes: Attributes,
  context: Context.Context<never>
) => Metric.Registration

const ignore = (): void => {}

const onScrape = <State>(
  metric: Metric.Metric<number, State>,
  context: Context.Context<never>,
  get: () => State
): Metric.Registration => Metric.registerUnsafe(metric, context, { get, update: ignore, modify: ignore })

const sum = <T>(sources: ReadonlyArray<T>, read: (source: T) => number): number =>
  sources.reduce((total, source) => total + read(source), 0)

/** The name gets `.total`: Effect's Prometheus exporter does not add the suffix that Prometheus expects. */
export const counter =
  <T>(name: string, description: string, read: (source: T) => number, own?: Attributes): Series<T> =>
  (sources, attributes, context) =>
    onScrape(
      Metric.counter(`${name}.total`, { description, attributes: { ...attributes, ...own }, incremental: true }),
      context,
      () => ({ count: sum(sources, read), incremental: true })
    )

/** Sources that share a name add up, except for a ratio (`unit: "1"`), where the highest shows. */
export const gauge =
  <T>(name: string, description: string, read: (source: T) => number, own?: Attributes): Series<T> =>
  (sources, attributes, context) =>
    onScrape(
      Metric.gauge(name, { description, attributes: { ...attributes, ...own } }),
      context,
      () => ({ value: own?.unit === "1" ? Math.max(...sources.map(read)) : sum(sources, read) })
    )

export const histogram =
  <T>(name: string, description: string, read: (source: T) => Histogram): Series<T> => (sources, attributes, context) =>
    onScrape(
      Metric.histogram(name, { description, attributes: { ...attributes, unit: "s" }, boundaries: BOUNDARIES }),
      context,
      () => Histogram.stateOf(sources.map(read))
    )
