import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import * as Scope from "effect/Scope"
import { register } from "../compartment/Registry.ts"
import type { Plan } from "../dependency/options.ts"
import { start } from "../dependency/start.ts"
import { type Definition, type Hooks, withHooks } from "../kernel/Definition.ts"
import { withoutFrames } from "../kernel/execution.ts"
import { wrapWith } from "../kernel/policy.ts"
import { valueAt } from "../options/merge.ts"
import { memoryStore, Unshared } from "../policies/rateLimit/store.ts"
import { clockOf } from "../runtime/clock.ts"
import { startFiber } from "../runtime/fibers.ts"
import { Member } from "./Member.ts"
import type { Open } from "./Members.ts"
import { memberPlan, type Options } from "./options.ts"
import { memberKind } from "./telemetry.ts"
import { arrival } from "./Visit.ts"

const isData = (value: unknown): value is Record<string, unknown> =>
  Predicate.isObject(value) && Object.getPrototypeOf(value) === Object.prototype

/** The numbers, texts and flags that differ in `after`, which are all that can change while a member runs. */
const changesOf = (before: unknown, after: unknown): unknown => {
  if (!isData(after)) return after === before || Predicate.isObjectKeyword(after) ? undefined : after
  const changes = Object.entries(after)
    .map(([key, value]) => [key, changesOf(valueAt(before, [key]), value)])
    .filter(([, change]) => change !== undefined)
  return changes.length === 0 ? undefined : Object.fromEntries(changes)
}

/** Gives the function that makes each member's compartment, in the present Scope and with the present services. */
export const opener: (
  options: Options,
  hooks: Hooks,
  configure: (plan: Plan) => Effect.Effect<Plan, unknown>
) => Effect.Effect<Open, unknown, Scope.Scope> = Effect.fnUntraced(
  function*(options, hooks, configure) {
    const { each = {}, name } = options
    // A mistake shows now, and not when the first member is added.
    if (typeof each !== "function") yield* Effect.flatMap(memberPlan(options, name, each), configure)
    const fiber = yield* Effect.fiber
    // A member that is removed and added again must not get its quotas anew.
    const context = Context.add(withoutFrames(fiber.context), Unshared, memoryStore())
    const kind = memberKind(clockOf(fiber))
    const scopes = yield* Scope.fork(yield* Effect.scope, "parallel")
    const outermost: Definition = {
      key: "balancer",
      schema: Schema.Undefined,
      always: true,
      make: () => Effect.succeed(withHooks(wrapWith(arrival), { ...hooks, inEveryMode: true }))
    }
    const planOf = (member: string, target: unknown) =>
      Effect.suspend(() =>
        memberPlan(options, `${name}/${member}`, typeof each === "function" ? each(target, member) : each)
      )

    const open: Open = Effect.fnUntraced(function*(member, target, health, listener) {
      let plan = yield* planOf(member, target)
      const scope = yield* Scope.fork(scopes)
      return yield* Effect.gen(function*() {
        const service = yield* Effect.flatMap(
          configure({ ...plan, definitions: [...plan.definitions, outermost] }),
          start
        )
        const { rateLimit } = plan.options
        const made = new Member(
          {
            name: member,
            service,
            quotas: rateLimit === undefined ? undefined : Object.keys(valueAt(rateLimit, ["quotas"]) ?? {}),
            close: () => void startFiber(context, Scope.close(scope, Exit.void)),
            refit: Effect.fnUntraced(function*(next) {
              const after = yield* planOf(member, next)
              const changes = changesOf(plan.options, after.options)
              if (changes !== undefined) {
                yield* Effect.orDie(service.update(changes))
              }
              plan = after
            })
          },
          { target, health },
          listener
        )
        yield* register(kind, plan.name, made)
        return made
      }).pipe(
        Scope.provide(scope),
        Effect.onError((cause) => Scope.close(scope, Exit.failCause(cause))),
        Effect.setContext(context as Context.Context<unknown>)
      )
    })
    return open
  }
)
