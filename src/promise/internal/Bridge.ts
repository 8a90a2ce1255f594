import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"
import * as Formatter from "effect/Formatter"
import * as Predicate from "effect/Predicate"
import * as Stream from "effect/Stream"
import type * as Dependency from "../../Dependency.ts"
import { runningRequest, type Whose } from "../../internal/extension/request.ts"
import type * as Policy from "../../Policy.ts"
import * as Work from "../../Work.ts"
import { onAbort } from "./aborts.ts"
import { nextCall, noteCaught, noteThrown } from "./nested.ts"

export interface Options extends Whose {
  readonly signal?: AbortSignal | undefined
  readonly onLate?: ((result: PromiseSettledResult<unknown>) => PromiseLike<unknown> | void) | undefined
}

interface Service {
  readonly protect: Policy.Policy<unknown>
  readonly with: (options: object) => Policy.Policy<unknown>
}

const settled = (exit: Exit.Exit<unknown, unknown>): PromiseSettledResult<unknown> =>
  exit._tag === "Success"
    ? { status: "fulfilled", value: exit.value }
    : { status: "rejected", reason: Cause.squash(exit.cause) }

/** The call's signal. It throws if that has aborted, so that the work never starts. */
const liveSignal = ({ signal }: Options = {}): AbortSignal | undefined => {
  if (signal !== undefined && !Predicate.hasProperty(signal, "aborted")) {
    throw new TypeError(`signal: expected an AbortSignal, got ${Formatter.format(signal)}`)
  }
  if (signal?.aborted) throw signal.reason
  return signal
}

/** Runs promises and async iterables under a live dependency, for callers that speak in promises and signals. */
export class Bridge {
  readonly refused: (error: unknown) => boolean
  private readonly name: string
  private readonly context: Context.Context<never>
  private readonly service: Service
  /** The dependency's own rejections that some work has thrown, and which therefore come from a call inside that work. */
  private readonly refusedInside = new WeakSet<object>()

  constructor(dependency: Dependency.Any & Pick<Bridge, "refused">, context: Context.Context<never>) {
    this.refused = dependency.refused
    this.name = dependency.compartment
    this.context = context
    this.service = Context.getUnsafe(context, dependency as unknown as Context.Key<never, Service>)
  }

  run<A>(start: (signal: AbortSignal) => Promise<A>, options: Options | undefined): Promise<A> {
    const call = nextCall()
    const work = Work.tryPromise({ try: start, catch: (thrown) => this.fromWork(call, thrown) })
    return new Promise((resolve, reject) => {
      const signal = liveSignal(options)
      const fiber = Effect.runForkWith(this.context)(this.policyFor(options)(work))
      const stopListening = signal && onAbort(signal, () => fiber.interruptUnsafe())
      // The work itself may have aborted it, before anybody listened.
      if (signal?.aborted) fiber.interruptUnsafe()
      fiber.addObserver((exit) => {
        stopListening?.()
        if (exit._tag === "Success") resolve(exit.value)
        else reject(noteThrown(call, this.errorOf(exit.cause, signal)))
      })
    })
  }

  stream<A>(
    open: (signal: AbortSignal) => AsyncIterable<A> | PromiseLike<AsyncIterable<A>>,
    options: Options | undefined
  ): AsyncIterable<A> {
    const call = nextCall()
    const source = Work.fromAsyncIterable(open, (thrown) => this.fromWork(call, thrown))
    const signal = options?.signal
    const aborted = Effect.callback<never, unknown>((resume) =>
      signal && Effect.sync(onAbort(signal, () => resume(Effect.fail(signal.reason))))
    )
    return Stream.suspend(() => {
      const stream = this.policyFor(options).stream(source)
      return liveSignal(options) === undefined ? stream : Stream.interruptWhen(stream, aborted)
    }).pipe(
      Stream.catchCause((cause) => Stream.fail(noteThrown(call, this.errorOf(cause, signal)))),
      Stream.toAsyncIterableWith(this.context)
    )
  }

  private fromWork(call: number, thrown: unknown): unknown {
    if (this.refused(thrown)) this.refusedInside.add(thrown as object)
    noteCaught(call, thrown)
    return thrown
  }

  private policyFor(options: Options | undefined): Policy.Policy<unknown> {
    const whose = runningRequest.whose()
    if (options === undefined && whose === undefined) return this.service.protect
    const { onLate, signal: _, ...own } = options ?? {}
    const rest = whose === undefined
      ? own
      : { ...own, key: own.key ?? whose.key, priority: own.priority ?? whose.priority }
    return this.service.with(
      onLate === undefined ? rest : {
        ...rest,
        onLate: (exit: Exit.Exit<unknown, unknown>) => Work.promise(async () => onLate(settled(exit)))
      }
    )
  }

  private errorOf(cause: Cause.Cause<unknown>, signal: AbortSignal | undefined): unknown {
    if (!Cause.hasInterruptsOnly(cause)) {
      const error = Cause.squash(cause)
      if (!this.refusedInside.has(error as object)) return error
      // `refused` would say that this call never started.
      const message = `A call to ${
        JSON.stringify(this.name)
      } started, and then a call inside it to the same dependency was refused`
      return new Error(message, { cause: error })
    }
    if (signal?.aborted) return signal.reason
    return new DOMException(`Dependency ${JSON.stringify(this.name)} was closed while the call ran`, "AbortError")
  }
}
