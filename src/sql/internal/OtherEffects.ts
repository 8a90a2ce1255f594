import * as Effect from "effect/Effect"
import type * as Tracer from "effect/Tracer"
import type { AnyFiber } from "../../internal/runtime/clock.ts"
import type { Listener } from "../../internal/runtime/tracing.ts"

/** More open requests than this are taken to be somebody else's. */
const MAX_SPANS = 256

/**
 * Notices what a transaction's body does that a rollback cannot undo and that no policy hears of: a plain promise, or a
 * request by one of Effect's clients to anything but this database.
 */
export class OtherEffects implements Listener {
  private readonly database: ReadonlyArray<readonly [string, unknown]>
  /** The fibers that are running the driver's code, whose promises are its own. */
  private readonly inDriver = new WeakMap<AnyFiber, boolean>()
  /** A span gets its attributes after it has started, so it is judged later. */
  private readonly spans = new Set<Tracer.Span>()
  private isCertain = false

  /** `database` has the attributes that the spans of the transaction's own statements have. */
  constructor(database: ReadonlyArray<readonly [string, unknown]>) {
    this.database = database
  }

  get happened(): boolean {
    this.forgetOwnSpans()
    return this.isCertain || this.spans.size > 0
  }

  onPromise(fiber: AnyFiber): void {
    this.isCertain ||= this.inDriver.get(fiber) !== true
  }

  onSpan(span: Tracer.Span): void {
    if (this.isCertain || (span.kind !== "client" && span.kind !== "producer")) return
    this.forgetOwnSpans()
    this.isCertain = this.spans.add(span).size > MAX_SPANS
  }

  /** Runs the driver's code or, with `false`, the user's code inside that. */
  asDriver<A, E, R>(isDriver: boolean, work: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> {
    return Effect.withFiber((fiber) => {
      const set = (value: boolean) => void this.inDriver.set(fiber, value)
      return Effect.onExitPrimitive(Effect.suspend(() => (set(isDriver), work)), () => set(!isDriver))
    })
  }

  private forgetOwnSpans(): void {
    for (const span of this.spans) {
      const isOwn = span.attributes.size > 0 &&
        this.database.every(([key, value]) => span.attributes.get(key) === value)
      if (isOwn) this.spans.delete(span)
    }
  }
}
