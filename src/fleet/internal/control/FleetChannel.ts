import type * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Semaphore from "effect/Semaphore"
import {
  type Change,
  ChangeError,
  type Channel,
  type Edit,
  impose,
  invalidChange,
  resetBreakers
} from "../../../internal/extension/options.ts"
import type { Registry } from "../../../internal/extension/telemetry.ts"
import { sleepInBackground } from "../../../internal/runtime/background.ts"
import { formatMillis, nowOn } from "../../../internal/runtime/clock.ts"
import { safeText } from "../../../internal/runtime/secrets.ts"
import { controlsIn, type Document, edited, EMPTY, parse } from "./document.ts"
import { type ControlStore, POLL, type Reply, type Request } from "./stores.ts"

/** A frozen Redis never answers. */
const TIME_LIMIT = 1000

/** Every process reads the whole document after each change. This is room for some thousands of values. */
const MAX_LENGTH = 500_000

/** Each write that loses has lost to one that won, so only this many operators at once could use them up. */
const MAX_TRIES = 50

/** How far the store's clock may be from where this process thinks it is. */
const SLACK = 50

/** This process's copy of the fleet's controls. While the store is away the copy holds, and its values still expire. */
export class FleetChannel implements Channel {
  private readonly store: ControlStore
  private readonly registry: Registry
  private readonly clock: Clock.Clock
  /** One exchange at a time, so that no older answer can follow a newer one. */
  private readonly turn = Semaphore.makeUnsafe(1)
  private document: Document = EMPTY
  private revision = 0
  /** The store's time less this process's monotonic time. */
  private offset: number | undefined = undefined
  private isDown = false

  constructor(store: ControlStore, registry: Registry, clock: Clock.Clock) {
    this.store = store
    this.registry = registry
    this.clock = clock
  }

  private get storeNow(): number {
    return nowOn(this.clock) + (this.offset ?? 0)
  }

  controlsOf(name: string, now: number): ReadonlyArray<Change> {
    return controlsIn(this.document, name, now - this.storeNow)
  }

  edit(name: string, edit: Edit, options: { readonly resetsBreaker: boolean }): Effect.Effect<void, ChangeError> {
    const resetId = options.resetsBreaker ? crypto.randomUUID() : undefined
    const storeDown = (detail: string) => new ChangeError({ compartment: name, reason: { _tag: "StoreDown", detail } })
    const exchange = (write?: Request["write"]) => Effect.mapError(this.exchange(write), storeDown)
    const write = (over: number, tries: number): Effect.Effect<void, ChangeError> => {
      if (tries === 0) return Effect.fail(storeDown("too many other changes are being made"))
      const text = JSON.stringify(edited(this.document, { name, edit, resetId }, Math.round(this.storeNow)))
      if (text.length > MAX_LENGTH) {
        return Effect.fail(invalidChange(name, [{ path: [], message: "the fleet has too many values; clear some" }]))
      }
      return Effect.flatMap(
        exchange({ over, text }),
        ({ revision, written }) => written ? Effect.void : write(revision, tries - 1)
      )
    }
    return this.turn.withPermit(Effect.flatMap(exchange(), ({ revision }) => write(revision, MAX_TRIES)))
  }

  /** Brings the copy up to date, if the store answers. */
  refresh(): Effect.Effect<void> {
    // A store that has lost its data, or failed over to an older copy, would otherwise lift every control.
    const restore = ({ revision }: Reply) =>
      revision < this.revision ? this.exchange({ over: revision, text: JSON.stringify(this.document) }) : Effect.void
    return this.turn.withPermit(Effect.flatMap(this.exchange(), restore)).pipe(
      Effect.matchEffect({ onSuccess: () => this.report(undefined), onFailure: (detail) => this.report(detail) })
    )
  }

  follow(): Effect.Effect<never> {
    const wait = Effect.suspend(() => this.isDown ? sleepInBackground(POLL) : this.store.awaitNews(this.revision))
    return Effect.forever(Effect.andThen(wait, this.refresh()))
  }

  private exchange(write?: Request["write"]): Effect.Effect<Reply, string> {
    return Effect.suspend(() => {
      const sentAt = nowOn(this.clock)
      return this.store.exchange({ known: this.revision, ...write && { write } }).pipe(
        Effect.catchDefect((defect) => Effect.fail(String(defect))),
        Effect.timeoutOrElse({
          duration: TIME_LIMIT,
          orElse: () => Effect.fail(`no answer in ${formatMillis(TIME_LIMIT)}`)
        }),
        Effect.tap((reply) => this.receive(reply, sentAt))
      )
    })
  }

  private receive({ now, revision, text }: Reply, sentAt: number): Effect.Effect<void> {
    const [before, isFirst] = [this.document, this.offset === undefined]
    // The store read its clock between these two times. The lower offset never has a value expire early.
    const [low, high] = [now - nowOn(this.clock), now - sentAt]
    const hasDrifted = this.offset === undefined || this.offset < low - SLACK || this.offset > high + SLACK
    if (hasDrifted) this.offset = low
    const next = revision > this.revision ? parse(text) : Option.some(before)
    this.revision = Math.max(this.revision, revision)
    this.document = Option.getOrElse(next, () => before)
    if (hasDrifted || this.document !== before) this.apply(before, isFirst ? this.document : before)
    return Option.isSome(next)
      ? Effect.void
      : Effect.logWarning("The fleet's controls cannot be read, so this process keeps those that it has")
  }

  /** The resets in `seen` have been carried out, or are from before this process. */
  private apply(before: Document, seen: Document): void {
    const { document, registry } = this
    for (const name of new Set([...before.controls, ...document.controls].map(({ name }) => name))) {
      impose(registry, name, ({ now }) => this.controlsOf(name, now))
    }
    for (const { expiresAt, id, name } of document.resets) {
      if (expiresAt > this.storeNow && !seen.resets.some((reset) => reset.id === id)) resetBreakers(registry, name)
    }
  }

  private report(trouble: string | undefined): Effect.Effect<void> {
    if (this.isDown === (trouble !== undefined)) return Effect.void
    this.isDown = !this.isDown
    return trouble !== undefined
      ? Effect.logWarning(`FleetControl cannot reach its store, and keeps the values that it has: ${safeText(trouble)}`)
      : Effect.logInfo("FleetControl has reached its store again")
  }
}
