import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type { HttpClientError } from "effect/http/HttpClientError"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import * as Stream from "effect/Stream"
import { timeLeft, wasCutOff } from "../../internal/extension/calls.ts"
import { type Elements, hasTimeLimit } from "../../internal/extension/remote.ts"
import { formatMillis } from "../../internal/runtime/clock.ts"
import { collect, decodeError, streamOf } from "./body.ts"
import type { BodyClock } from "./BodyClock.ts"
import { type Body, GuardedResponse } from "./GuardedResponse.ts"
import { timedOut, transportError } from "./verdict.ts"

/** How long before a timeout the blame for it is settled: enough for this timer to fire before the timeout's. */
const BLAME_MARGIN_MILLIS = 10

/**
 * A body that one fiber reads while another, the attempt, stays inside the policy on its behalf. Whichever of the two
 * ends first tells the other.
 */
export class Download implements Body {
  readonly response: HttpClientResponse
  private readonly source: HttpClientResponse
  /** Waits until the policy has let go, so that a reader's next request finds the permit free. */
  private readonly released: Effect.Effect<unknown>
  /** From the reader to the attempt. */
  private readonly ended = Deferred.makeUnsafe<void, HttpClientError>()
  /** From the attempt to the reader. */
  private readonly cutOff = Deferred.makeUnsafe<never, HttpClientError>()
  private readonly clock: BodyClock
  private readonly elements: Elements | undefined
  private readonly maxBodySize: number | undefined
  private whole: Body["bytes"] | undefined
  private claimed = false

  constructor(
    source: HttpClientResponse,
    maxBodySize: number | undefined,
    released: Effect.Effect<unknown>,
    clock: BodyClock,
    elements: Elements | undefined
  ) {
    this.elements = elements
    this.clock = clock
    this.source = source
    this.released = released
    this.maxBodySize = maxBodySize
    this.response = new GuardedResponse(source, this)
  }

  get bytes(): Body["bytes"] {
    return this.whole ??= Effect.runSync(
      Effect.cached(this.clock.waitFor(collect(this.source, this.read(), this.maxBodySize)))
    )
  }

  get stream(): Body["stream"] {
    return this.read(this.elements)
  }

  private read(elements?: Elements): Body["stream"] {
    return Stream.suspend(() => {
      if (this.claimed) return Stream.fail(decodeError(this.source, "a streamed body can be read only once"))
      this.claimed = true
      // An aborted body can look like one that ended, so the cut comes first.
      const watch = <A, E>(pull: Effect.Effect<A, E>) =>
        Effect.succeed(Effect.raceFirst(Deferred.await(this.cutOff), this.clock.waitFor(elements?.watch(pull) ?? pull)))
      return Stream.transformPull(streamOf(this.source), watch).pipe(
        Stream.tapError((error) => Deferred.fail(this.ended, error)),
        Stream.onExit((exit) => this.drop(exit))
      )
    })
  }

  get upgrade(): Body["upgrade"] {
    return Effect.tap(this.source.upgrade, () => Effect.sync(() => {
      this.claimed = true
      this.elements?.give()
    }))
  }

  /**
   * The reader is done. If it failed for reasons of its own, the attempt says nothing about the server, unless elements
   * have come: an Rpc client interrupts its reader as soon as it has its answer.
   */
  drop(exit: Exit.Exit<unknown, unknown>): Effect.Effect<unknown> {
    const wasAnswered = Exit.isSuccess(exit) || this.elements?.hasBegun === true
    return Effect.andThen(Deferred.done(this.ended, wasAnswered ? Exit.void : Exit.interrupt()), this.released)
  }

  /** The rest of the attempt. `publish` gives the response to its reader. */
  attend(
    publish: Effect.Effect<unknown>,
    readWithin: number,
    defaultTimeout: number
  ): Effect.Effect<HttpClientResponse, HttpClientError> {
    const { request } = this.source
    const late = () => timedOut(request, "the body timed out")
    const closed = () =>
      transportError(request, "the response was closed before its body was read: its Scope or its bulkhead closed")
    const unread = this.giveUp(
      readWithin,
      () => !this.claimed,
      () => transportError(request, `the body was not read within ${formatMillis(readWithin)}`)
    )
    const silent = () =>
      timedOut(request, `the body stalled for ${formatMillis(defaultTimeout)}: set a timeout to wait longer`)
    return Effect.withFiber((fiber) => {
      const left = timeLeft(fiber)
      const isReadersFault = () =>
        left > BLAME_MARGIN_MILLIS && this.elements?.hasBegun !== true && this.clock.isReaderSlower
      const overdue = !hasTimeLimit(fiber)
        ? Effect.andThen(
          this.clock.untilWaited(defaultTimeout),
          Effect.andThen(this.cut(silent), Effect.failSync(silent))
        )
        : this.giveUp(left - BLAME_MARGIN_MILLIS, isReadersFault, late)
      const ended = Effect.as(Deferred.await(this.ended), this.response)
      return Effect.ensuring(
        Effect.raceAllFirst([unread, overdue, Effect.andThen(publish, ended)]),
        Effect.suspend(() => this.cut(wasCutOff(fiber) || this.elements?.isOverdue === true ? late : closed))
      )
    })
  }

  /** If the reader is at fault after `millis`, ends the attempt by interruption, which no breaker holds against the server. */
  private giveUp(millis: number, isAtFault: () => boolean, error: () => HttpClientError): Effect.Effect<never> {
    return Effect.flatMap(
      Effect.sleep(millis),
      () => isAtFault() ? Effect.andThen(this.cut(error), Effect.interrupt) : Effect.never
    )
  }

  /** The error is made only if a reader asks, as most have finished by now. */
  private cut(error: () => HttpClientError): Effect.Effect<unknown> {
    return Deferred.completeWith(this.cutOff, Effect.failSync(error))
  }
}
