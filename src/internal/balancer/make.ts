import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import * as Stream from "effect/Stream"
import { register } from "../compartment/Registry.ts"
import { makeReporter } from "../compartment/Reporter.ts"
import { assemble, type Service } from "../dependency/assemble.ts"
import type { CallInput } from "../dependency/callOptions.ts"
import { type Definition, type Hooks, withHooks } from "../kernel/Definition.ts"
import { DEFAULT_DRAIN } from "../kernel/drain.ts"
import { withoutFrames } from "../kernel/execution.ts"
import { type Wrap, wrapWith } from "../kernel/policy.ts"
import { type AnyStream, streamUnder } from "../kernel/Relay.ts"
import { enter, staged } from "../kernel/Step.ts"
import { check } from "../options/check.ts"
import { type AnyFiber, clockOf, isManual, nowOn } from "../runtime/clock.ts"
import { type AnyEffect, startFiber } from "../runtime/fibers.ts"
import { Member } from "./Member.ts"
import { Members, type Open } from "./Members.ts"
import * as O from "./options.ts"
import { Route } from "./Route.ts"
import { balancerKind, memberKind } from "./telemetry.ts"
import { arrival, targetOf, type Work } from "./Visit.ts"

/** A policy that every balancer or member has, and that no option mentions. */
const builtIn = (policy: Wrap, hooks: Hooks): Definition => ({
  key: "balancer",
  schema: Schema.Undefined,
  always: true,
  make: () => Effect.succeed(withHooks(policy, hooks))
})

/** `run` and `stream`, for calls under `outer` and then under what `policyOf` gives for their member. */
const callsOf = (members: Members, outer: Wrap, policyOf: (member: Member) => Wrap) => {
  const run = (work: Work): AnyEffect =>
    staged({
      enter: (_, fiber, enclosing) => enter(outer(new Route(members, policyOf, work).effect), fiber, enclosing)
    }, Effect.void)
  const stream = (source: (target: unknown) => AnyStream): AnyStream =>
    streamUnder(
      (read) => run(() => read),
      Stream.unwrap(Effect.withFiberSucceed((fiber) => source(targetOf(fiber))))
    )
  return { run, stream }
}

/** The balancer decides about repeats and the deadline. All the rest is for the member's policies. */
const callsWith = (members: Members, outer: Service, input: CallInput) => {
  if (!Predicate.isObject(input)) return callsOf(members, outer.with(input), () => outer.protect)
  const { deadline, hedge, retry, ...rest } = input as CallInput
  const policy = outer.with({ deadline, hedge, idempotent: rest.idempotent, retry })
  return callsOf(members, policy, ({ service }) => service.with(rest))
}

/** A balancer is a dependency with the retry, hedge and deadline, whose work is to call one of its members. */
export const makeBalancer = Effect.fnUntraced(function*(input: unknown) {
  const options = yield* check("balancer", O.options, input)
  const { each = {}, name } = options
  const fiber = yield* Effect.fiber
  const clock = clockOf(fiber)
  const context = withoutFrames(fiber.context)
  // A mistake shows now, and not when the first member is added.
  if (typeof each !== "function") yield* O.memberPlan(options, name, each)

  /** The balancer and its members drain within one time. */
  let closesAt: number | undefined
  const timeToDrain = () => Math.max(0, (closesAt ?? 0) - nowOn(clock))
  const refuseAsClosed = (caller: AnyFiber) => members.refuse("Closed", caller)
  const scopes = yield* Scope.fork(yield* Effect.scope, "parallel")
  const kind = memberKind(clock)

  const open: Open = Effect.fnUntraced(function*(member, target, health, listener) {
    const own: unknown = typeof each === "function" ? each(target, member) : each
    const plan = yield* O.memberPlan(options, `${name}/${member}`, own)
    const arrive = builtIn(wrapWith(arrival), { inEveryMode: true, drainMillis: timeToDrain, refuseAsClosed })
    const scope = yield* Scope.fork(scopes)
    const close = () => void startFiber(context, Scope.close(scope, Exit.void))
    return yield* assemble({ ...plan, definitions: [...plan.definitions, arrive] }).pipe(
      Effect.map((service) => new Member({ name: member, service, close, target, health }, listener)),
      Effect.tap((made) => register(kind, plan.name, made)),
      Scope.provide(scope),
      Effect.onError((cause) => Scope.close(scope, Exit.failCause(cause))),
      Effect.setContext(context as Context.Context<unknown>)
    )
  })
  const members: Members = new Members(options, open, yield* makeReporter(name), clock)
  yield* members.set(options.members)
  yield* register(balancerKind, name, members)

  // The members count abandoned work, and refuse calls that are overdue.
  const closing = builtIn((work) => work, { forCall: () => undefined, hasPermits: true, refuseAsClosed })
  const outer = yield* assemble({ name, definitions: [closing, ...O.outerDefinitions], options })
  const drain = Effect.suspend(() => {
    closesAt ??= nowOn(clock) + (options.drain ?? (isManual(clock) ? 0 : DEFAULT_DRAIN))
    return Effect.andThen(
      outer.drain,
      Effect.forEach(members.everyone, ({ service }) => service.drain, { concurrency: "unbounded", discard: true })
    )
  })
  yield* Effect.addFinalizer(() => drain)

  const lock = Semaphore.makeUnsafe(1)
  return {
    ...callsOf(members, outer.protect, ({ service }) => service.protect),
    with: (call: CallInput) => callsWith(members, outer, call),
    setMembers: (next: unknown) =>
      Effect.flatMap(
        O.checkMembers(name, next),
        (checked) => lock.withPermit(Effect.suspend(() => closesAt === undefined ? members.set(checked) : Effect.void))
      ),
    drain
  }
})
