import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Metric from "effect/Metric"
import type * as Scope from "effect/Scope"
import { ALL, channelKind } from "../../../internal/extension/options.ts"
import { registryOf, trafficOf } from "../../../internal/extension/telemetry.ts"
import { sleepInBackground } from "../../../internal/runtime/background.ts"
import { clockOf, nowOn } from "../../../internal/runtime/clock.ts"
import * as Status from "../../../Status.ts"
import { redact } from "../redact.ts"
import { History, STEP } from "./History.ts"
import type { Card, Condition, View } from "./view.ts"

/** Cards in one answer, so that neither its size nor the page's work grows with the number of compartments. */
const PAGE_SIZE = 24

/** Everybody who looks within this many milliseconds shares one snapshot. */
const FRESH_FOR = 1000

/** The share of calls that makes a compartment "failing" or "refusing". */
const NOTABLE = 0.01

const CONDITIONS: ReadonlyArray<Condition> = ["degraded", "failing", "refusing", "healthy"]

interface Ranked extends Pick<Card, "name" | "condition" | "compartments"> {
  readonly badness: number
}

export interface Query {
  readonly filter: string
  readonly page: number
  readonly mayControl: boolean
}

const rank = (name: string, compartments: Card["compartments"], history: History): Ranked => {
  const { failed, isBusy, refused } = history.latelyOf(name)
  const condition: Condition = compartments.some(({ health }) => health === "degraded")
    ? "degraded"
    : failed + refused < NOTABLE
    ? "healthy"
    : failed >= refused
    ? "failing"
    : "refusing"
  // In coarse steps, so that noise does not reorder the page.
  const harm = condition === "healthy" ? 0 : Math.ceil((failed + refused) * 5)
  const isPressed = compartments.some(({ bulkhead }) => bulkhead && bulkhead.queued + bulkhead.abandoned > 0)
  const badness = (condition === "degraded" ? 100 : 0) + harm * 10 + (isPressed ? 2 : isBusy ? 1 : 0)
  return { name, compartments, condition, badness }
}

/** The status and its history, worst first. */
export class Board {
  /** Proves that a request comes from a page that could read a view. */
  readonly token: string = crypto.randomUUID()
  private readonly history = new History()
  private readonly context: Context.Context<never>
  private latest: { readonly at: number; readonly ranked: ReadonlyArray<Ranked> } | undefined = undefined

  private constructor(context: Context.Context<never>) {
    this.context = context
  }

  /** It keeps history until the Scope closes. */
  static make(): Effect.Effect<Board, never, Scope.Scope> {
    return Effect.withFiber((fiber) => {
      const board = new Board(fiber.context)
      const clock = clockOf(fiber)
      const record = Effect.sync(() => {
        board.history.record(trafficOf(registryOf(board.context)), clock.currentTimeMillisUnsafe(), nowOn(clock))
        board.refresh()
      })
      const keep = Effect.forever(Effect.andThen(record, sleepInBackground(STEP)))
      return Effect.as(Effect.forkScoped(keep, { startImmediately: true }), board)
    })
  }

  /** Makes the next view take a new snapshot. */
  refresh(): void {
    this.latest = undefined
  }

  /** Runs `effect` beside the compartments that it shows, whatever services a request has been given. */
  within<A, E>(effect: Effect.Effect<A, E>): Effect.Effect<A, E> {
    return Effect.provideService(effect, Metric.MetricRegistry, Context.get(this.context, Metric.MetricRegistry))
  }

  view({ filter, mayControl, page: wanted }: Query): Effect.Effect<View> {
    return Effect.map(Effect.zip(this.ranked(), Effect.fiber), ([ranked, fiber]) => {
      const text = filter.trim().toLowerCase()
      const matching = ranked.filter(({ name }) => name.toLowerCase().includes(text))
      const pages = Math.max(1, Math.ceil(matching.length / PAGE_SIZE))
      const page = Math.max(1, Math.min(pages, Math.floor(wanted) || 1))
      const shown = { showErrors: mayControl, showKeys: mayControl }
      const totals = CONDITIONS.map((each) => [each, ranked.filter(({ condition }) => condition === each).length])
      const reachesFleet = registryOf(this.context).find(channelKind, ALL) !== undefined
      return {
        now: clockOf(fiber).currentTimeMillisUnsafe(),
        times: this.history.times,
        totals: Object.fromEntries(totals),
        matching: matching.length,
        page,
        pages,
        cards: matching.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE).map(({ compartments, condition, name }) => ({
          name,
          condition,
          compartments: compartments.map((each) => redact(each, shown)),
          ...this.history.of(name)
        })),
        control: mayControl ? { token: this.token, reachesFleet } : undefined
      }
    })
  }

  private ranked(): Effect.Effect<ReadonlyArray<Ranked>> {
    return Effect.withFiber((fiber) => {
      const at = nowOn(clockOf(fiber))
      if (this.latest !== undefined && at - this.latest.at < FRESH_FOR) return Effect.succeed(this.latest.ranked)
      return Effect.map(this.within(Status.snapshot), ({ compartments }) => {
        const byName = new Map<string, Array<Status.Compartment>>()
        for (const each of compartments) byName.set(each.name, [...byName.get(each.name) ?? [], each])
        const ranked = Array.from(byName, ([name, all]) => rank(name, all, this.history))
        this.latest = { at, ranked: ranked.sort((a, b) => b.badness - a.badness) }
        return ranked
      })
    })
  }
}
