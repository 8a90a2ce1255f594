/**
 * Policies of your own that decide whether a call may start. You write the decision. The forms for Effects, Scopes and
 * Streams, the typed rejection, metrics, status and configuration follow from it.
 *
 * @module
 */
import type * as Duration from "effect/Duration"
import type * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import type * as Types from "effect/Types"
import {
  Classifier,
  classifierFields,
  type ClassifierOptions,
  type Verdict
} from "./internal/compartment/Classifier.ts"
import { makeChecked } from "./internal/compartment/make.ts"
import type { Reporter } from "./internal/compartment/Reporter.ts"
import { standAlone } from "./internal/config/live/standAlone.ts"
import { checkNow } from "./internal/options/check.ts"
import * as F from "./internal/options/fields.ts"
import { parseNumber } from "./internal/options/parse.ts"
import type { MakeDecider } from "./internal/policies/guard/Deciders.ts"
import * as errors from "./internal/policies/guard/GuardError.ts"
import { type GuardStats, makeGuard } from "./internal/policies/guard/make.ts"
import type {
  Decider as AnyDecider,
  Ending as Outcome,
  UserDecision as Decision,
  UserTicket as Ticket
} from "./internal/policies/guard/UserGuard.ts"
import type { Policy } from "./Policy.ts"

/**
 * What an error says about the call that raised it. `classify` returns one. These are built in:
 *
 * - Node, undici and `fetch`: `ECONNREFUSED`, a failed name look-up, a connect timeout and a bad certificate are
 *   `"unsent"`. A redirect loop is an `"answer"`.
 * - `HttpClientError`, and `RpcClientError` over HTTP: 425 and 429 are `"throttled"`. Any other status under 500 but
 *   408 is an `"answer"`, as are 501, 505 and a bad URL or body.
 * - `SqlError`: a constraint or unique violation, syntax, credentials, permissions, a bad value and a procedure's
 *   `RAISE` are an `"answer"`. A deadlock, lock timeout or serialization failure is `"throttled"`. Any other failure to
 *   connect is `"unsent"`.
 * - `AiError`: a bad request or tool set-up, credentials, content policy and an exhausted quota are an `"answer"`. A
 *   rate limit is `"throttled"`, as is an exceeded `RateLimiterError`.
 * - `McpClientError`: a tool's error, or a bad request, method or configuration, is an `"answer"`. A status is as
 *   above.
 * - `SocketError`: a socket that never opened is `"unsent"`.
 *
 * Errors are known by tag and code along their `cause` chain, and the outermost known one decides. An `AggregateError`
 * has its members' verdict if they all agree. All else is a `"failure"`: `ECONNRESET`, `ETIMEDOUT`, a statement
 * timeout, a network error after a redirect. Effect's `isRetryable` is not enough, since it is also true of a
 * connection that dropped after COMMIT.
 */
export type { Verdict }

/** The guard `Kind` of the compartment `Name` never started the call. */
export interface GuardError<
  out Name extends string = string,
  out Kind extends string = string,
  out Reason extends string = string
> extends errors.GuardError {
  readonly compartment: Name
  readonly guard: Kind
  readonly reason: Reason extends unknown ? { readonly _tag: Reason; readonly explanation: string } : never
}

/** The class and Schema of the error. */
export const GuardError: typeof errors.GuardError = errors.GuardError

/** The error of any compartment, as `new` and the Schema give it. */
export type { GuardError as AnyGuardError } from "./internal/policies/guard/GuardError.ts"

/**
 * The reasons that any guard can refuse for, beside its own. `Closed`: its dependency is draining, or its Scope has
 * closed. `CannotWait`: the wait would pass the deadline, the call is a hedge, or 10,000 calls are waiting.
 */
export type CommonReason = "Closed" | "CannotWait"

/** A call that is asking to start. */
export type { Arrival as Call } from "./internal/policies/guard/UserGuard.ts"

/** How an admitted call ended. */
export type { Outcome }

/** What a guard wants to hear about a call that it admits. */
export type { Ticket }

/** Made by `admit`, `wait` or `refuse`. */
export type { Decision }

/**
 * One running guard. Its state is whatever its functions close over. If `decide` throws, that call dies. If another
 * function throws, no call is harmed, and the first such error is logged.
 */
export interface Decider<Reason extends string = never, Options = unknown> extends AnyDecider<Reason, Options> {}

/** Lets the call start. A function is short for `{ settle }`. */
export const admit = (ticket?: Ticket | ((outcome: Outcome) => void)): Decision => ({
  _tag: "Admit",
  ticket: typeof ticket === "function" ? { settle: ticket } : ticket
})

/**
 * Has `decide` asked again after a time, or once an Effect has ended. At most 10,000 calls wait at one guard. They are
 * in no order, and are asked again when the guard's options change.
 */
export const wait = (until: Duration.Input | Effect.Effect<unknown>): Decision => ({ _tag: "Wait", until })

/** Fails the call with a `GuardError`, which is never retried and never counts against a breaker. */
export const refuse = <const Reason extends string>(reason: Reason, retryAfter?: Duration.Input): Decision<Reason> => ({
  _tag: "Refuse",
  reason,
  retryAfter
})

/** An option of a guard: how it is written in code, what `make` gets, and its default. Configuration can set it. */
export interface Option<Value, Input> {
  readonly field: Schema.Codec<Value, Input>
  readonly default: Input
}

/** A finite number, within `min` and `max` where they are given. */
export const number = (
  { default: fallback, max = Infinity, min = -Infinity }: {
    readonly default: number
    readonly min?: number
    readonly max?: number
  }
): Option<number, number> => ({
  field: F.field(
    `a number${min > -Infinity ? ` from ${min}` : ""}${max < Infinity ? ` up to ${max}` : ""}`,
    (input) => {
      const value = parseNumber(input) ?? NaN
      return Number.isFinite(value) && value >= min && value <= max ? value : undefined
    }
  ),
  default: fallback
})

/** A duration above zero, which `make` gets in milliseconds. */
export const duration = (options: { readonly default: Duration.Input }): Option<number, Duration.Input> => ({
  field: F.positiveDuration,
  ...options
})

/** True or false. */
export const flag = (options: { readonly default: boolean }): Option<boolean, boolean> => ({
  field: F.flag,
  ...options
})

/** Any text. */
export const text = (options: { readonly default: string }): Option<string, string> => ({ field: F.text, ...options })

/** A guard's options, by name. */
export type Options = Readonly<Record<string, Option<unknown, unknown>>>

/** Options as they are written in code. Each has a default. */
export type Input<O extends Options> = { readonly [K in keyof O]?: O[K]["field"]["Encoded"] | undefined }

/** Options as `make` gets them. */
export type Values<O extends Options> = { readonly [K in keyof O]: O[K]["field"]["Type"] }

/** The calls that wait now, totals since the guard was made, and its own gauges. */
export interface Stats extends Schema.Schema.Type<typeof GuardStats> {}

/** A running guard, as a policy. */
export interface Guard<out Error> extends Policy<Error> {
  /** Counts all that runs until the Scope closes as one call. */
  readonly scoped: Effect.Effect<void, Error, Scope.Scope>
  readonly stats: Effect.Effect<Stats>
}

/** A guard with its options, for a dependency's `guards`. */
export interface Use<
  out Kind extends string = string,
  out Reason extends string = string,
  out I = unknown,
  out R = unknown
> {
  readonly kind: Kind
  readonly options: I
  /** Only in the type. */
  readonly _types?: { readonly reason: Types.Covariant<Reason>; readonly services: Types.Covariant<R> }
}

/** A kind of guard. Call it for a dependency's `guards`, or use `make` for one that stands by itself. */
export interface Definition<Kind extends string, Reason extends string, O extends Options, R> {
  (options?: Input<O>): Use<Kind, Reason | CommonReason, Input<O>, R>
  readonly make: <const Name extends string>(
    options: Input<O> & {
      readonly name: Name
      readonly classify?: ((error: unknown) => Verdict | undefined) | undefined
    }
  ) => Effect.Effect<Guard<GuardError<Name, Kind, Reason | CommonReason>>, never, R | Scope.Scope>
}

const header = Schema.Struct({
  kind: F.field(
    "letters and digits, such as \"throttle\"",
    (input) => /^[a-z][a-z\d]*$/i.test(String(input)) ? input : undefined
  ),
  options: F.field(
    `options named anything but "name" and "classify", which every guard has`,
    (input) => Predicate.hasProperty(input, "name") || Predicate.hasProperty(input, "classify") ? undefined : input
  ),
  make: F.callback()
})

/**
 * Defines a kind of guard. `kind` labels its errors and metrics, and is the key of its options in configuration. Each of
 * `reasons` has the words that complete its error's message. `make` runs for each dependency that has the guard.
 *
 * @example
 * const Curfew = Guard.define("curfew", {
 *   options: { on: Guard.flag({ default: false }) },
 *   reasons: { Curfew: "takes only urgent calls" },
 *   make: ({ on }) => ({ decide: (call) => on && call.priority !== "high" ? Guard.refuse("Curfew") : Guard.admit() })
 * })
 * class Mail extends Dependency.Service<Mail>()("mail", { guards: [Curfew()] }) {}
 */
export const define = <const Kind extends string, const Reason extends string, O extends Options = {}, R = never>(
  kind: Kind,
  { make, options, reasons }: {
    readonly options?: O
    readonly reasons: { readonly [K in Reason]: string }
    readonly make: (
      options: Values<O>
    ) =>
      | Decider<NoInfer<Reason>, NoInfer<Values<O>>>
      | Effect.Effect<Decider<NoInfer<Reason>, NoInfer<Values<O>>>, never, R>
  }
): Definition<Kind, Reason, O, Exclude<R, Scope.Scope>> => {
  checkNow("Guard.define", header, { kind, options: options ?? {}, make })
  const all = Object.entries(options ?? {} as Options)
  const schema = Schema.Struct(Object.fromEntries(all.map(([key, { field }]) => [key, field])))
  const withDefaults = (input: Readonly<Record<string, unknown>> = {}) => ({
    ...input,
    ...Object.fromEntries(all.map(([key, option]) => [key, input[key] ?? option.default]))
  })
  const start = (values: unknown, owner: { readonly reporter: Reporter; readonly classifier: Classifier }) =>
    makeGuard({ kind, reasons, make: make as MakeDecider }, values, owner.reporter, owner.classifier)
  const alone = F.extend({ name: F.name, classify: classifierFields.classify }, schema) as Schema.Codec<
    ClassifierOptions & { name: string },
    unknown
  >
  return Object.assign(
    (input?: Input<O>) => ({ kind, options: withDefaults(input), definition: { key: kind, schema, make: start } }),
    {
      make: (input: Input<O>) =>
        makeChecked(
          `guard ${JSON.stringify(kind)} of`,
          alone,
          withDefaults(input),
          standAlone(
            { key: kind, schema },
            (checked, reporter) => {
              const { classify, name: _, ...values } = checked
              return start(values, { reporter, classifier: new Classifier({ classify }) })
            }
          )
        )
    }
  ) as never
}
