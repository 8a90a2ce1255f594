import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Headers from "effect/http/Headers"
import * as Predicate from "effect/Predicate"
import * as Rpc from "effect/rpc/Rpc"
import * as RpcClient from "effect/rpc/RpcClient"
import { RpcClientError } from "effect/rpc/RpcClientError"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import * as Execution from "../../Execution.ts"
import { Repeat } from "../../internal/extension/calls.ts"
import { Blameless, builtInVerdict, failureOf, Judged } from "../../internal/extension/errors.ts"
import { Final, noteSpent, Outgoing } from "../../internal/extension/remote.ts"
import type { AnyFiber } from "../../internal/runtime/clock.ts"
import type { Policy } from "../../Policy.ts"
import type { Connection } from "./Connection.ts"
import { RefusedError, UnfinishedError } from "./contract.ts"

export interface CallOptions {
  readonly headers?: Headers.Input | undefined
  readonly asQueue?: boolean | undefined
  readonly streamBufferSize?: number | undefined
}

/** One method of a client, and what protects it. */
export interface Method {
  readonly rpc: Rpc.AnyWithProps
  readonly send: (payload: unknown, options: CallOptions | undefined) => unknown
  readonly choose: (call: { tag: string; payload: unknown; headers: Headers.Headers }) => unknown
  readonly propagate: boolean
  readonly connection: Connection
}

type Reply = Effect.Effect<unknown, unknown>

type Replies = Stream.Stream<unknown, unknown>

/** The error has just been decoded, so nobody else has it. The mark is hidden from equality and from logs. */
const mark = (error: unknown, key: string, value: unknown): void => {
  if (Predicate.isObjectKeyword(error)) Reflect.defineProperty(error, key, { value, configurable: true })
}

/** Stands for a defect that ended many calls at once while it passes through a policy, so that a breaker counts one. */
class SharedDefect {
  readonly [Blameless] = true
  readonly [Judged] = "failure"
  readonly original: Cause.Cause<unknown>

  constructor(original: Cause.Cause<unknown>) {
    this.original = original
  }
}

const restored = (cause: Cause.Cause<unknown>): Cause.Cause<unknown> => {
  const error = failureOf(cause)?.error
  return error instanceof SharedDefect ? error.original : cause
}

/** One call on the client, with all its attempts. */
export class ClientCall {
  private readonly method: Method
  private readonly payload: unknown
  private readonly options: CallOptions | undefined
  private readonly headers: Headers.Headers
  private readonly outgoing: Outgoing | undefined
  private readonly policy: Policy
  private isFinal = false

  constructor(method: Method, payload: unknown, options: CallOptions | undefined, caller: AnyFiber) {
    const ambient = caller.getRef(RpcClient.CurrentHeaders)
    this.method = method
    this.payload = payload
    this.options = options
    this.headers = options?.headers ? Headers.merge(ambient, Headers.fromInput(options.headers)) : ambient
    this.outgoing = method.propagate ? new Outgoing(caller, this.headers) : undefined
    this.policy = method.choose({ tag: method.rpc._tag, payload, headers: this.headers }) as Policy
  }

  get effect(): Reply {
    const { outgoing } = this
    const send = (headers?: Record<string, string>) => this.send(headers) as Reply
    const attempt = Effect.withFiber((fiber) =>
      Effect.catchCause(
        outgoing === undefined ? send() : Effect.flatMap(
          Execution.current,
          ({ mayRepeat }) =>
            mayRepeat ? outgoing.repeatable(fiber, send, Exit.isFailure) : send(outgoing.headersFor(fiber))
        ),
        this.failing(Effect.failCause, fiber)
      )
    )
    const call = Effect.provideService(this.policy(attempt), Repeat, this.repeat)
    return Effect.catchCause(call, (cause) => Effect.failCause(restored(cause)))
  }

  get stream(): Replies {
    const attempt = Stream.unwrap(Effect.withFiberSucceed((fiber) =>
      Stream.catchCause(
        this.send(this.outgoing?.headersFor(fiber)) as Replies,
        this.failing(Stream.failCause, fiber)
      )
    ))
    const call = Stream.provideService(this.policy.stream(attempt), Repeat, this.repeat)
    return Stream.catchCause(call, (cause) => Stream.failCause(restored(cause)))
  }

  /** Until the server forbids it, the policy's own `idempotent` decides. */
  private readonly repeat = (): Repeat | undefined => this.isFinal ? "never" : undefined

  private send(added: Record<string, string> | undefined): unknown {
    const { method, options, payload } = this
    return added === undefined && options?.asQueue !== true
      ? method.send(payload, options)
      : method.send(payload, { ...options, asQueue: false, headers: { ...this.headers, ...added } })
  }

  /** Gives the way to end an attempt that starts now. */
  private failing<A>(fail: (cause: Cause.Cause<unknown>) => A, fiber: AnyFiber): (cause: Cause.Cause<unknown>) => A {
    const { connection } = this.method
    const { defects } = connection
    return (cause) => {
      if (!Cause.hasDies(cause) || !connection.sharesDefect(defects)) return fail(this.judge(cause, fiber))
      // This may be the call that caused the defect, and another attempt would end its neighbours again.
      this.isFinal = true
      return fail(Cause.fail(new SharedDefect(cause)))
    }
  }

  /**
   * An error that the Rpc declares is an answer, unless the server sent an `UnfinishedError` with it. It is never
   * "unsent" or "throttled", whatever it says about a dependency of the server's: the handler has run.
   */
  private judge(cause: Cause.Cause<unknown>, fiber: AnyFiber): Cause.Cause<unknown> {
    const failures = cause.reasons.filter(Cause.isFailReason)
    if (failures.length === 0) return cause
    const [{ error }] = failures
    const last = failures.at(-1)!
    if (!(last.error instanceof UnfinishedError)) {
      if (this.isDeclared(error)) {
        mark(error, Judged, (builtInVerdict(error) ?? "answer") === "answer" ? "answer" : "failure")
      }
      return cause
    }
    if (!last.error.shouldRetry) {
      this.isFinal = true
      noteSpent(fiber)
    }
    if (failures.length === 1) return cause
    mark(error, Judged, "failure")
    mark(error, Final, !last.error.shouldRetry)
    return Cause.fromReasons(cause.reasons.filter((reason) => reason !== last))
  }

  private isDeclared(error: unknown): boolean {
    return !(error instanceof RpcClientError || error instanceof RefusedError) &&
      Schema.is(Rpc.exitSchema(this.method.rpc).error)(error)
  }
}
