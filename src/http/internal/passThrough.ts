import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import * as Stream from "effect/Stream"
import type { Unenforced } from "../../internal/extension/calls.ts"
import type { Elements } from "../../internal/extension/remote.ts"
import { GuardedResponse } from "./GuardedResponse.ts"

/** Time for a caller that reads the body straight away to begin. */
export const aMoment: Effect.Effect<void> = Effect.andThen(Effect.yieldNow, Effect.yieldNow)

/** How an adapter would have treated a body, had its policy been enforced. */
export interface Reading {
  /** Once this has ended, a body that nobody has begun to read no longer counts as part of the call. */
  readonly patience: Effect.Effect<unknown>
  readonly elements?: Elements | undefined
  /** Comes after the body has been read, or has failed. */
  readonly close?: Effect.Effect<void>
}

/** Gives the caller the wrapped client's own body, with no cap or time limit, and counts the call until it is read. */
export const passThrough = (
  response: HttpClientResponse,
  call: Unenforced,
  { close = Effect.void, elements, patience }: Reading
): Effect.Effect<HttpClientResponse> =>
  Effect.uninterruptible(Effect.suspend(() => {
    let finish: ReturnType<Unenforced["prolong"]> | undefined = call.prolong()
    const end = (exit: Exit.Exit<unknown, unknown>): void => {
      const once = finish
      finish = undefined
      once?.(Exit.map(exit, () => response))
    }
    const ended = (exit: Exit.Exit<unknown, unknown>) => Effect.suspend(() => (end(exit), close))
    return Effect.map(Effect.forkDetach(Effect.map(patience, () => end(Exit.void))), (unread) => {
      const claim = Effect.sync(() => unread.interruptUnsafe())
      const bytes = Effect.suspend(() => Effect.map(response.arrayBuffer, (buffer) => new Uint8Array(buffer)))
      const stream = Stream.suspend(() => response.stream)
      const watch = <A, E>(pull: Effect.Effect<A, E>) => Effect.as(claim, elements?.watch(pull) ?? pull)
      return new GuardedResponse(response, {
        bytes: Effect.onExit(Effect.andThen(claim, bytes), ended),
        stream: Stream.transformPull(stream, watch)
          .pipe(Stream.onExit((exit) => ended(exit))),
        upgrade: Effect.suspend(() => response.upgrade)
      })
    })
  }))
