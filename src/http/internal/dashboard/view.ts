// What the server and the page say to each other.
import type * as Status from "../../../Status.ts"

/** Calls a second by how they ended, and milliseconds that they took. */
export type Measure = "succeeded" | "failed" | "refused" | "interrupted" | "mean" | "p99"

/** From worst to best. A compartment that refuses or fails calls is healthy in the status, but worth a look. */
export type Condition = "degraded" | "failing" | "refusing" | "healthy"

/** All that goes by one name. */
export interface Card {
  readonly name: string
  readonly condition: Condition
  /** One, or more where a fleet limit or a second bulkhead has the name too. */
  readonly compartments: ReadonlyArray<Status.Compartment>
  /** A value for each of the view's `times`, or `null` where there is none. */
  readonly history: Readonly<Record<Measure, ReadonlyArray<number | null>>> | undefined
  /** What its rate limit has lately given out each second. */
  readonly spending: { readonly calls: number; readonly quotas: Readonly<Record<string, number>> } | undefined
}

/** The answer to a poll. */
export interface View {
  readonly now: number
  readonly times: ReadonlyArray<number>
  /** Of all cards, whatever the filter. */
  readonly totals: Readonly<Record<Condition, number>>
  readonly matching: number
  readonly page: number
  readonly pages: number
  readonly cards: ReadonlyArray<Card>
  /** For somebody who may make changes. */
  readonly control: { readonly token: string; readonly reachesFleet: boolean } | undefined
}
