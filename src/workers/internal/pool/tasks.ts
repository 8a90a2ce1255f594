import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"
import * as Rpc from "effect/rpc/Rpc"
import * as RpcSchema from "effect/rpc/RpcSchema"
import * as Schema from "effect/Schema"
import type { Reply, Request } from "../worker/messages.ts"

/** Turns one task's calls into messages, with the codecs that `RpcServer` uses in a worker. */
export interface Task {
  readonly request: (payload: unknown) => Effect.Effect<Request, never, unknown>
  readonly result: (reply: Reply) => Effect.Effect<unknown, unknown, unknown>
}

export const illegal = (message: string): Effect.Effect<never> => Effect.die(new Cause.IllegalArgumentError(message))

const taskOf = (rpc: Rpc.AnyWithProps): Task => {
  const options = Context.get(rpc.annotations, Rpc.ParseOptions)
  const encode = Schema.encodeUnknownEffect(Schema.toCodecJson(rpc.payloadSchema), options)
  const decodeValue = Schema.decodeUnknownEffect(Schema.toCodecJson(rpc.successSchema), options)
  const decodeExit = Schema.decodeUnknownEffect(Schema.toCodecJson(Rpc.exitSchema(rpc)), options)
  const invalid = (part: string) => (error: Schema.SchemaError) =>
    illegal(`Invalid ${part} task ${JSON.stringify(rpc._tag)}: ${error.message}`)
  const [badPayload, badResult] = [invalid("payload for"), invalid("result from")]
  let id = 0
  return {
    request: (input) =>
      Effect.withFiber(({ cache: { span } }) =>
        Effect.matchEffect(encode(input), {
          onFailure: badPayload,
          onSuccess: (payload) =>
            Effect.succeed<Request>(
              span === undefined
                ? ["Request", id++, rpc._tag, payload]
                : ["Request", id++, rpc._tag, payload, span.traceId, span.spanId, span.sampled]
            )
        })
      ),
    result: ([kind, , encoded]) =>
      kind === "Success" ?
        Effect.catchEager(decodeValue(encoded), badResult) :
        Effect.matchEffect(decodeExit({ _tag: kind, cause: encoded }), {
          onFailure: badResult,
          onSuccess: (exit) => exit as Exit.Exit<unknown, unknown>
        })
  }
}

export const tasksOf = (requests: ReadonlyMap<string, Rpc.Any>): Effect.Effect<ReadonlyMap<string, Task>> => {
  const rpcs = [...requests.values()] as Array<Rpc.AnyWithProps>
  const stream = rpcs.find((rpc) => RpcSchema.isStreamSchema(rpc.successSchema))
  return stream === undefined
    ? Effect.succeed(new Map(rpcs.map((rpc) => [rpc._tag, taskOf(rpc)])))
    : illegal(`Task ${JSON.stringify(stream._tag)} is a stream: a worker pool's tasks have one result each`)
}
