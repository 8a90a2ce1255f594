import * as Effect from "effect/Effect"
import * as FiberMap from "effect/FiberMap"
import * as Semaphore from "effect/Semaphore"
import { register } from "../compartment/Registry.ts"
import { makeReporter } from "../compartment/Reporter.ts"
import type { CallInput } from "../dependency/callOptions.ts"
import { declare, type Plan, underConfig } from "../dependency/options.ts"
import { start } from "../dependency/start.ts"
import { type Definition, type Hooks, withHooks } from "../kernel/Definition.ts"
import { DEFAULT_DRAIN } from "../kernel/drain.ts"
import type { Wrap } from "../kernel/policy.ts"
import { check } from "../options/check.ts"
import { type AnyFiber, clockOf, isManual, nowOn } from "../runtime/clock.ts"
import { callsOf, callsWith } from "./calls.ts"
import { Members } from "./Members.ts"
import { opener } from "./open.ts"
import * as O from "./options.ts"
import { balancerKind } from "./telemetry.ts"

/** Makes one of the balancer's own options a key of its dependency, so that it can change as any other does. */
const setting = (key: keyof O.Settings, hooks: Hooks): Definition => ({
  key,
  schema: O.ownOptions[key],
  make: () => Effect.succeed(withHooks<Wrap>((work) => work, { ...hooks, forCall: () => undefined, inEveryMode: true }))
})

/** A balancer is a dependency with the retry, hedge and deadline, whose work is to call one of its members. */
export const makeBalancer = Effect.fnUntraced(function*(input: unknown, readsConfig: boolean) {
  const checked = yield* check("balancer", O.options, input)
  const { each: _each, members: targets, name, ...given } = checked
  const inCode = { ...given, pick: given.pick ?? "least-loaded", slowStart: given.slowStart ?? O.DEFAULT_SLOW_START }
  const clock = clockOf(yield* Effect.fiber)

  /** The balancer and its members drain within one time. */
  let closesAt: number | undefined
  const refuseAsClosed = (caller: AnyFiber) => members.refuse("Closed", caller)
  const update: Hooks["update"] = (_own, owner) => {
    members.settings = owner.options as typeof inCode
    drainMillis = owner.options.drain as number | undefined
  }
  // As if it had permits: the members count abandoned work, and refuse calls that are overdue.
  const settings = [setting("pick", { hasPermits: true, refuseAsClosed, update }), setting("slowStart", {})]
  const configure = (section: string) => (plan: Plan) =>
    readsConfig ? Effect.map(underConfig([{ plan, section }]), ([configured]) => configured) : Effect.succeed(plan)
  // Declared, so that neither section takes the other's keys for mistakes.
  if (readsConfig) { for (const section of [name, `${name}_each`]) declare(section, input) }
  const plan = yield* configure(name)({ name, definitions: [...settings, ...O.outerDefinitions], options: inCode })
  const options = plan.options as typeof inCode
  let drainMillis = options.drain
  const open = yield* opener(
    { ...checked, idempotent: options.idempotent },
    { refuseAsClosed, drainMillis: () => Math.max(0, (closesAt ?? -Infinity) - nowOn(clock)) },
    configure(`${name}.each`)
  )
  const fork = yield* FiberMap.makeRuntime<never, string>()
  const members: Members = new Members(options, open, fork, yield* makeReporter(name), clock)
  yield* members.set(targets)
  yield* register(balancerKind, name, members)

  const outer = yield* start(plan)
  const drain = Effect.suspend(() => {
    closesAt ??= nowOn(clock) + (drainMillis ?? (isManual(clock) ? 0 : DEFAULT_DRAIN))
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
        (all) => lock.withPermit(Effect.suspend(() => closesAt === undefined ? members.set(all) : Effect.void))
      ),
    drain
  }
})
