import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import type * as Tracer from "effect/Tracer"
import type { AnyFiber } from "../../internal/runtime/clock.ts"
import type { AnyExit } from "../../internal/runtime/fibers.ts"
import type { Listener } from "../../internal/runtime/tracing.ts"

/** More open requests than this are taken to be somebody else's. */
const MAX_SPANS = 256

/** The transaction whose driver a fiber is working for. The driver's promises and callbacks are no effect of the body's. */
const InDriver = Context.Reference<OtherEffects | undefined>("effect-bulkhead/sql/InDriver", {
  defaultValue: () => undefined
})

/**
 * Notices what a transaction's body does that a rollback cannot undo and that no policy hears of: a plain promise or
 * callback, or a request by one of Effect's clients to anything but this database.
 */
export class OtherEffects implements Listener {
  private readonly database: ReadonlyArray<readonly [string, unknown]>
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

  onOutsideWait(fiber: AnyFiber): void {
    this.isCertain ||= fiber.getRef(InDriver) !== this
  }

  onSpan(span: Tracer.Span): void {
    if (this.isCertain || (span.kind !== "client" && span.kind !== "producer")) return
    this.forgetOwnSpans()
    this.isCertain = this.spans.add(span).size > MAX_SPANS
  }

  /** Runs the driver's code or, with `false`, the user's code inside that. */
  asDriver<A, E, R>(isDriver: boolean, work: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> {
    return Effect.provideService(work, InDriver, isDriver ? this : undefined)
  }

  /** Opens, reads and closes a Stream as the driver's code. What its reader does in between is the user's. */
  fromDriver<A, E>(stream: Stream.Stream<A, E>): Stream.Stream<A, E> {
    return Stream.unwrap(Effect.gen({ self: this }, function*() {
      const close = (scope: Scope.Closeable, exit: AnyExit) => this.asDriver(true, Scope.close(scope, exit))
      const scope = yield* Effect.acquireRelease(Scope.make(), close)
      const pull = yield* this.asDriver(true, Scope.provide(Stream.toPull(stream), scope))
      return Stream.fromPull(Effect.succeed(this.asDriver(true, pull)))
    }))
  }

  private forgetOwnSpans(): void {
    for (const span of this.spans) {
      const isOwn = span.attributes.size > 0 &&
        this.database.every(([key, value]) => span.attributes.get(key) === value)
      if (isOwn) this.spans.delete(span)
    }
  }
}
