/**
 * Puts each call of Effect's Rpc under a dependency or a policy, on the server and on the client, over any protocol.
 *
 * @module
 */
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type { Headers } from "effect/http/Headers"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as Layer from "effect/Layer"
import type * as Rpc from "effect/rpc/Rpc"
import * as RpcClient from "effect/rpc/RpcClient"
import type { RpcClientError } from "effect/rpc/RpcClientError"
import type { RpcGroup } from "effect/rpc/RpcGroup"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { unenforcedWithin } from "../internal/extension/calls.ts"
import { apartFromSocket, type Apply, chooser, elementsWithin, Incoming } from "../internal/extension/remote.ts"
import { checkNow } from "../internal/options/check.ts"
import * as F from "../internal/options/fields.ts"
import type { AnyFiber } from "../internal/runtime/clock.ts"
import type * as Policy from "../Policy.ts"
import { type CallOptions, ClientCall, type Method } from "./internal/ClientCall.ts"
import { Connection } from "./internal/Connection.ts"
import { Middleware, RefusedError, UnfinishedError } from "./internal/contract.ts"
import { admitted, isStream } from "./internal/handlers.ts"
import { ServerCall } from "./internal/ServerCall.ts"

export { Middleware, RefusedError, UnfinishedError }

/** A call as a server sees it. Its `tag` narrows its `payload`. */
export type Received<Rpcs extends Rpc.Any> = Rpcs extends unknown
  ? { readonly tag: Rpcs["_tag"]; readonly payload: Rpc.Payload<Rpcs>; readonly headers: Headers }
  : never

/** A call as a client makes it. */
export type Sent<Rpcs extends Rpc.Any> = Rpcs extends unknown
  ? { readonly tag: Rpcs["_tag"]; readonly payload: Rpc.PayloadConstructor<Rpcs>; readonly headers: Headers }
  : never

/** A policy that gives no answer of its own, since each Rpc has another type of answer. */
export type Plain<R = unknown> = Policy.Variance<unknown, never, never, R>

/** A policy, a dependency (its class or its service), or a function that picks a policy for each call. */
export type Source<Call, R = unknown> = Plain<R> | { readonly protect: Plain<R> } | ((call: Call) => Plain<R>)

/** The policy that a source gives. */
export type PolicyOf<S> = Extract<
  S extends Plain ? S : S extends { readonly protect: infer P } ? P : S extends (call: never) => infer P ? P : never,
  Plain
>

/** A client whose calls can also fail as the policy `P` does. */
export type Client<Rpcs extends Rpc.Any, P extends Plain> = RpcClient.RpcClient<Rpcs, RpcClientError | Policy.Adds<P>>

/** The options of `layer`. */
export interface ServerOptions {
  /** Takes the deadline, priority and key that a client sends. Only for clients that you trust. Default: `false`. */
  readonly trustCaller?: boolean | undefined
  /** A streamed answer ends when its client has left one chunk unread for this long. Default: 5 minutes. */
  readonly sendTimeout?: Duration.Input | undefined
}

/** The options of `makeClient`. */
export interface ClientOptions {
  /** Sends the call's deadline, priority and key. Only for your own services: keys often name tenants. Default: `false`. */
  readonly propagate?: boolean | undefined
  /** For `RpcClient.make`. */
  readonly client?: Omit<NonNullable<Parameters<typeof RpcClient.make>[1]>, "flatten"> | undefined
}

const serverOptions = Schema.Struct({
  trustCaller: Schema.optional(F.flag),
  sendTimeout: Schema.optional(F.positiveDuration)
})

const clientOptions = Schema.Struct({ propagate: Schema.optional(F.flag), client: Schema.optional(Schema.Unknown) })

/** One chunk can hold thousands of elements, which a client may rightly take minutes over. */
const SEND_TIMEOUT_MILLIS = 300_000

const UNUSED = "RpcPolicy.layer protects no Rpc of this group. Add .middleware(RpcPolicy.Middleware) to the group, " +
  "after the Rpcs that it is to protect."

const isMarked = (rpc: Rpc.AnyWithProps): boolean => (rpc.middlewares as ReadonlySet<unknown>).has(Middleware)

const rpcsOf = <Rpcs extends Rpc.Any>(group: RpcGroup<Rpcs>) =>
  [...group.requests.values()] as unknown as ReadonlyArray<Rpc.AnyWithProps>

/**
 * Runs each call to the Rpcs that have `Middleware` under a policy, and never repeats a handler. It goes between the
 * server and its handlers. For a streamed answer, `timeout` bounds the wait for each element.
 *
 * A refusal that has no `retryAfter` of its own asks for 100 ms. A declared error counts as a success, unless
 * `classify` says otherwise, or the handler's last protected call failed and no `Fallback` answered it. A bare
 * `Effect.catch` is not seen.
 *
 * Use the bulkhead in place of `RpcServer`'s `concurrency`. That option makes calls wait, without bound, before the
 * policy sees them, and `Rpc.fork` does not exempt a protected handler from it.
 *
 * @example
 * RpcServer.layerHttp({ group: StockRpcs, path: "/rpc" }).pipe(
 *   Layer.provide(RpcPolicy.layer(StockRpcs, Api)),
 *   Layer.provide(StockHandlers)
 * )
 */
export const layer = <Rpcs extends Rpc.Any, S extends Source<Received<Rpcs>>>(
  group: RpcGroup<Rpcs>,
  policy: S,
  options: ServerOptions = {}
): Layer.Layer<Middleware | Rpc.ToHandler<Rpcs>, never, Rpc.ToHandler<Rpcs> | Policy.Services<PolicyOf<S>>> => {
  const { sendTimeout = SEND_TIMEOUT_MILLIS, trustCaller } = checkNow("RpcPolicy.layer", serverOptions, options)
  const choose = chooser<unknown>(policy)
  const rpcs = rpcsOf(group)
  if (!rpcs.some(isMarked)) throw new Cause.IllegalArgumentError(UNUSED)
  const incoming = trustCaller === true ? new Incoming() : undefined

  const middleware: Middleware["Service"] = (handler, { headers, payload, rpc }) =>
    Effect.withFiber((caller) => {
      const own = choose({ tag: rpc._tag, payload, headers })
      const apply: Apply = incoming === undefined ? own : (work) => incoming.around(headers, own(work))
      const unenforced = unenforcedWithin(caller)
      const sendTimeoutOf = (fiber: AnyFiber) => unenforced(fiber) ? Infinity : sendTimeout
      const streaming = isStream(rpc) ? { elementsOf: elementsWithin(caller), sendTimeoutOf } : undefined
      const call = new ServerCall().run(handler, apply, streaming)
      // As a part of the socket's long request, no call would ever be shed, or refused by a drain.
      const isOnSocket = Context.getOrUndefined(caller.context, HttpServerRequest)?.headers.upgrade !== undefined
      return (isOnSocket ? apartFromSocket(caller, call) : call) as never
    })

  return Layer.effectContext(Effect.map(Effect.context<never>(), (services) =>
    rpcs.reduce((provided, rpc) => {
      const key = Context.Service<Rpc.Handler<string>>(rpc.key)
      const entry = Context.getUnsafe(services, key)
      return Context.add(provided, key, isMarked(rpc) ? admitted(rpc, entry, services) : entry)
    }, Context.make(Middleware, middleware)))) as never
}

/** The buffer of `asQueue`, as in `RpcClient`. */
const QUEUE_SIZE = 16

const protect = (method: Method) => {
  const streams = isStream(method.rpc)
  return (payload: unknown, options?: CallOptions) => {
    if (!streams) return Effect.withFiber((caller) => new ClientCall(method, payload, options, caller).effect)
    const stream = Stream.unwrap(
      Effect.withFiberSucceed((caller) => new ClientCall(method, payload, options, caller).stream)
    )
    return options?.asQueue === true
      ? Stream.toQueue(stream, { capacity: options.streamBufferSize ?? QUEUE_SIZE })
      : stream
  }
}

/**
 * `RpcClient.make`, with each call under a policy until its answer has come or its Stream has ended. A client's
 * middleware cannot do that, as it ends when the request has been sent. A function that picks the policy uses a
 * dependency's service, and not its class.
 *
 * A declared error is an answer, unless the handler's last protected call had failed: then it counts
 * against the breaker, and is retried if idempotent. A defect counts against the breaker, and is not retried.
 *
 * After spent retries or an open breaker, the server sends an `UnfinishedError` whose `shouldRetry` is false beside the
 * handler's own error. This client reads and removes it. If the handler died, the server logs the defect and sends the
 * `UnfinishedError` alone.
 *
 * A call whose request finds its socket closed is retried. Over HTTP, give the protocol `transformClient:
 * HttpClient.filterStatusOk`, so that a route's 503 arrives as an HTTP error with its `Retry-After`.
 *
 * @example
 * const stock = yield* RpcPolicy.makeClient(StockRpcs, Stock)
 */
export const makeClient: {
  <Rpcs extends Rpc.Any, P extends Plain<never>, R>(
    group: RpcGroup<Rpcs>,
    dependency: Effect.Effect<{ readonly protect: P }, never, R>,
    options?: ClientOptions
  ): Effect.Effect<Client<Rpcs, P>, never, R | RpcClient.Protocol | Rpc.MiddlewareClient<Rpcs> | Scope.Scope>
  <Rpcs extends Rpc.Any, S extends Source<Sent<Rpcs>, never>>(
    group: RpcGroup<Rpcs>,
    policy: S,
    options?: ClientOptions
  ): Effect.Effect<Client<Rpcs, PolicyOf<S>>, never, RpcClient.Protocol | Rpc.MiddlewareClient<Rpcs> | Scope.Scope>
} = (group: RpcGroup<Rpc.Any>, policy: object, options: ClientOptions = {}) => {
  const { propagate = false } = checkNow("RpcPolicy.makeClient", clientOptions, options)
  return Effect.gen(function*() {
    const choose = chooser<unknown>(Effect.isEffect(policy) ? yield* policy as Effect.Effect<object> : policy)
    const connection = new Connection(yield* RpcClient.Protocol)
    const make = Effect.provideService(RpcClient.make(group, options.client), RpcClient.Protocol, connection.protocol)
    const client = (yield* make) as unknown as Record<string, Method["send"]>
    return Object.fromEntries(
      rpcsOf(group).map((rpc) => [rpc._tag, protect({ rpc, send: client[rpc._tag], choose, propagate, connection })])
    )
  }) as never
}
