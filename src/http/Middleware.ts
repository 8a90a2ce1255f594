/**
 * Puts the requests of an Express or Fastify server under a dependency or a policy.
 *
 * @module
 */
import type * as Context from "effect/Context"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import * as Execution from "../Execution.ts"
import { Incoming } from "../internal/extension/remote.ts"
import { checkNow } from "../internal/options/check.ts"
import * as F from "../internal/options/fields.ts"
import type * as Policy from "../Policy.ts"
import { Crowding } from "./internal/Crowding.ts"
import { serve } from "./internal/middleware/serve.ts"
import * as source from "./internal/source.ts"

/** A dependency (its class or its service), or a policy. It cannot have a fallback, as the handler gives the answer. */
export type Source =
  | Policy.Variance<unknown, unknown, never, unknown>
  | { readonly protect: Policy.Variance<unknown, unknown, never, unknown> }

/** What the requests of all frameworks have. Annotate the parameter of `key` or `priority` to get your framework's. */
export interface Request {
  readonly method?: string | undefined
  readonly url?: string | undefined
  readonly headers: Readonly<Record<string, string | Array<string> | undefined>>
}

/** A `ManagedRuntime` that has the services `R`. */
export interface Runtime<in R> {
  readonly context: () => Promise<Context.Context<R>>
}

/** The options of `make`, but for the runtime. */
export interface Options<Req = Request> {
  /** Whose request it is. It may return a header as it is. */
  readonly key?: ((request: Req) => string | number | ReadonlyArray<string> | undefined) | undefined
  readonly priority?: ((request: Req) => Execution.Options["priority"]) | undefined
  /** Takes the deadline, priority and key that a caller sends. Only for callers that you trust. Default: `false`. */
  readonly trustCaller?: boolean | undefined
  /** A client that takes nothing of a streamed response for this long is disconnected. Default: 30 seconds. */
  readonly sendTimeout?: Duration.Input | undefined
  /**
   * A handler that has lost its client, and for this long neither writes nor ends its response, is taken to have
   * stopped. Default: 60 seconds, or 1 second for an event stream.
   */
  readonly abandonAfter?: Duration.Input | undefined
}

/** The runtime is needed if the policy requires a service, as the class of a dependency does. */
export type RuntimeOption<S> = [source.ServicesOf<S>] extends [never] ?
  { readonly runtime?: Runtime<never> | undefined }
  : { readonly runtime: Runtime<source.ServicesOf<S>> }

/** Express middleware, and a Fastify `onRequest` or `preHandler` hook. */
export type Middleware<Req = Request> = (request: Req, response: object, next: (error?: Error) => void) => void

const callback = Schema.optional(
  F.field("a function of the request", (input) => Predicate.isFunction(input) ? input : undefined, "code")
)

const optionsSchema = Schema.Struct({
  runtime: Schema.optional(
    F.field("a ManagedRuntime", (input) => Predicate.hasProperty(input, "runFork") ? input : undefined, "code")
  ),
  key: callback,
  trustCaller: Schema.optional(F.flag),
  priority: callback,
  sendTimeout: Schema.optional(F.positiveDuration),
  abandonAfter: Schema.optional(F.positiveDuration)
})

/**
 * Runs the rest of a request under a policy, and answers rejections and timeouts with 503 and 504. The permit is held
 * until the handler has ended its response, even if the client has hung up.
 *
 * What a handler sends after its 504 is dropped. A 5xx counts against a breaker. Queued requests start in their own
 * `AsyncLocalStorage` context, so request loggers and tracers keep working.
 *
 * @example
 * const protect = Middleware.make(Api, { runtime, key: (request) => request.headers["x-tenant"] })
 * app.use(protect)
 * fastify.addHook("onRequest", protect)
 */
export const make = <S extends Source, Req = Request>(
  policy: S,
  ...[options]: {} extends RuntimeOption<S> ? [options?: Options<Req> & RuntimeOption<S>]
    : [options: Options<Req> & RuntimeOption<S>]
): Middleware<Req> => {
  const { abandonAfter, sendTimeout = 30_000, trustCaller } = checkNow("Middleware", optionsSchema, options ?? {})
  const { key, priority, runtime } = (options ?? {}) as Options<Req> & { readonly runtime?: Runtime<never> }
  const choose = source.chooser<Req>(policy)
  const route = { crowding: new Crowding(), limits: { abandonAfter, sendTimeout } }

  const ownPolicyFor = (request: Req): source.Apply => {
    const found = key?.(request)
    const claim = { key: typeof found === "object" ? found?.[0] : found, priority: priority?.(request) }
    if (claim.key === undefined && claim.priority === undefined) return choose(request)
    const own = Execution.with(claim)
    return (work) => own(choose(request)(work))
  }

  const incoming = trustCaller === true ? new Incoming() : undefined
  const policyFor = incoming === undefined ?
    ownPolicyFor :
    (request: Req): source.Apply => (work) =>
      incoming.around((request as { readonly headers: Record<string, string> }).headers, ownPolicyFor(request)(work))

  let run = runtime === undefined ? Effect.runFork : undefined
  const middleware: Middleware<Req> = (request, response, next) => {
    if (run !== undefined) return serve(run, () => policyFor(request), route, response, next)
    runtime!.context().then((context) => {
      run = Effect.runForkWith(context)
      middleware(request, response, next)
    }, next)
  }
  return middleware
}
