import type * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Queue from "effect/Queue"
import * as Stream from "effect/Stream"

/** A subscriber that falls further behind than this loses its oldest messages. */
const BACKLOG = 1024

/** Messages from synchronous code to any number of Streams, none of which can block the sender. */
export class Broadcast<A> {
  private readonly subscribers = new Set<Queue.Queue<A, Cause.Done>>()
  private ended = false

  readonly stream: Stream.Stream<A> = Stream.unwrap(Effect.map(
    Effect.acquireRelease(
      Effect.tap(
        Queue.sliding<A, Cause.Done>(BACKLOG),
        (queue) => Effect.sync(() => this.ended ? Queue.endUnsafe(queue) : this.subscribers.add(queue))
      ),
      (queue) => Effect.sync(() => this.subscribers.delete(queue))
    ),
    Stream.fromQueue
  ))

  get isHeard(): boolean {
    return this.subscribers.size > 0
  }

  publish(message: A): void {
    for (const queue of this.subscribers) Queue.offerUnsafe(queue, message)
  }

  end(): void {
    this.ended = true
    for (const queue of this.subscribers) Queue.endUnsafe(queue)
  }
}
