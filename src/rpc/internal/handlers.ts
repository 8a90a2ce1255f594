import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type * as Queue from "effect/Queue"
import * as Rpc from "effect/rpc/Rpc"
import * as RpcSchema from "effect/rpc/RpcSchema"
import * as Stream from "effect/Stream"
import { CurrentSending } from "./Sending.ts"

type Handler = Rpc.Handler<string>

/** What a handler gives, without its `Rpc.wrap`, and a function that makes work as interruptible as it asked for. */
const open = <A>(result: object) =>
  Rpc.isWrapper(result)
    ? { value: result.value as A, shield: result.uninterruptible ? Effect.uninterruptible : undefined }
    : { value: result as A, shield: undefined }

const asEffect = (result: object): Effect.Effect<{}, unknown> => {
  const { shield, value } = open<Effect.Effect<{}, unknown>>(result)
  // A handler that answers with a Deferred is still at work until that is done.
  return Effect.flatMap(
    shield?.(value) ?? value,
    (answer) => Deferred.isDeferred<{}, unknown>(answer) ? Deferred.await(answer) : Effect.succeed(answer)
  )
}

const asStream = (result: object): Stream.Stream<unknown, unknown> => {
  const { shield, value } = open<Stream.Stream<unknown, unknown> | Effect.Effect<Queue.Dequeue<unknown>>>(result)
  const stream = Effect.isEffect(value) ? Stream.unwrap(Effect.map(value, Stream.fromQueue)) : value
  return Stream.transformPull(
    stream as Stream.Stream<unknown, unknown>,
    (pull) => Effect.map(CurrentSending, (sending) => sending!.watch(shield?.(pull) ?? pull))
  )
}

export const isStream = (rpc: Rpc.AnyWithProps): boolean => RpcSchema.isStreamSchema(rpc.successSchema)

/**
 * The handler of `rpc`, with the policy's `services`. A server calls a handler's function before any middleware runs.
 * This one is called only after admission, or a refused call would have run a part of it.
 */
export const admitted = (rpc: Rpc.AnyWithProps, entry: Handler, services: Context.Context<never>): Handler => ({
  ...entry,
  context: Context.merge(services, entry.context),
  handler: isStream(rpc)
    ? (payload, options) => Stream.suspend(() => asStream(entry.handler(payload, options)))
    : (payload, options) => Effect.suspend(() => asEffect(entry.handler(payload, options)))
})
