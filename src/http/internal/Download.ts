import * as Cause from "effect/Cause"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { HttpClientError, TransportError } from "effect/http/HttpClientError"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import * as Stream from "effect/Stream"
import { frameOf, wasCutOff } from "../../internal/kernel/Frame.ts"
import { formatMillis } from "../../internal/runtime/clock.ts"
import { collect, decodeError, streamOf } from "./body.ts"
import { type Body, GuardedResponse } from "./GuardedResponse.ts"

/**
 * A body that one fiber reads while another, the attempt, stays inside the policy on its behalf. Whichever of the two
 * ends first tells the other.
 */
export class Download implements Body {
  readonly response: HttpClientResponse
  readonly bytes: Body["bytes"]
  private readonly source: HttpClientResponse
  /** Waits until the policy has let go, so that a reader's next request finds the permit free. */
  private readonly released: Effect.Effect<unknown>
  /** From the reader to the attempt. */
  private readonly ended = Deferred.makeUnsafe<void, HttpClientError>()
  /** From the attempt to the reader. */
  private readonly cutOff = Deferred.makeUnsafe<never, HttpClientError>()
  private claimed = false

  constructor(source: HttpClientResponse, maxBodySize: number | undefined, released: Effect.Effect<unknown>) {
    this.source = source
    this.released = released
    this.bytes = Effect.runSync(Effect.cached(collect(source, this.stream, maxBodySize)))
    this.response = new GuardedResponse(source, this)
  }

  get stream(): Body["stream"] {
    return Stream.suspend(() => {
      if (this.claimed) return Stream.fail(decodeError(this.source, "a streamed body can be read only once"))
      this.claimed = true
      // An aborted body can look like one that ended, so the cut comes first.
      const watch = <A, E>(pull: Effect.Effect<A, E>) =>
        Effect.succeed(Effect.raceFirst(Deferred.await(this.cutOff), pull))
      return Stream.transformPull(streamOf(this.source), watch).pipe(
        Stream.tapError((error) => Deferred.fail(this.ended, error)),
        Stream.onExit((exit) => this.drop(exit))
      )
    })
  }

  get upgrade(): Body["upgrade"] {
    return Effect.tap(this.source.upgrade, () => Effect.sync(() => this.claimed = true))
  }

  /** The reader is done. If it failed for reasons of its own, the attempt says nothing about the server. */
  drop(exit: Exit.Exit<unknown, unknown>): Effect.Effect<unknown> {
    return Effect.andThen(Deferred.done(this.ended, Exit.isSuccess(exit) ? Exit.void : Exit.interrupt()), this.released)
  }

  /** The rest of the attempt. `publish` gives the response to its reader. */
  attend(publish: Effect.Effect<unknown>, readWithin: number): Effect.Effect<HttpClientResponse, HttpClientError> {
    const ended = Effect.as(Deferred.await(this.ended), this.response)
    const unread = () =>
      Effect.andThen(this.cut(`the body was not read within ${formatMillis(readWithin)}`), Effect.interrupt)
    return publish.pipe(
      Effect.andThen(
        Effect.timeoutOrElse(ended, { duration: readWithin, orElse: () => this.claimed ? ended : unread() })
      ),
      Effect.ensuring(Effect.withFiber((fiber) =>
        wasCutOff(frameOf(fiber))
          ? this.cut("the body timed out", new Cause.TimeoutError("The body timed out"))
          : this.cut("the response was closed before its body was read: its Scope or its bulkhead closed")
      ))
    )
  }

  private cut(description: string, cause?: unknown): Effect.Effect<unknown> {
    const { request } = this.source
    // Made only if a reader asks, as most have finished by now.
    const error = Effect.failSync(() =>
      new HttpClientError({ reason: new TransportError({ request, description, cause }) })
    )
    return Deferred.completeWith(this.cutOff, error)
  }
}
