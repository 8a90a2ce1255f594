import * as Effect from "effect/Effect"
import { identity } from "effect/Function"
import * as Schedule from "effect/Schedule"
import * as Bulkhead from "../../Bulkhead.ts"
import * as CircuitBreaker from "../../CircuitBreaker.ts"
import * as Hedge from "../../Hedge.ts"
import * as Policy from "../../Policy.ts"
import * as RateLimit from "../../RateLimit.ts"
import * as Retry from "../../Retry.ts"
import * as Timeout from "../../Timeout.ts"
import { registerCompartment } from "../compartment/description.ts"
import { boundary, Current, frameOf, isOverdue, witnessed } from "../kernel/Frame.ts"
import { asPolicy, type Wrap } from "../kernel/policy.ts"
import { overdue } from "../kernel/TimeLimit.ts"
import type * as schemas from "../options/policies.ts"
import { IsFailure } from "../policies/bulkhead/bounded.ts"
import { enter, type Stage, staged } from "../runtime/Staged.ts"
import type { CallOptions, Options, Shape } from "./types.ts"

export type Checked = typeof schemas.dependency.Type

type Test = ((error: unknown) => boolean) | undefined

const both = (a: Test, b: Test): Test => a && b ? (error) => a(error) && b(error) : a ?? b

const millisOf = (limit: Checked["timeout"]): number => typeof limit === "object" ? limit.duration : limit ?? Infinity

const join = (...policies: ReadonlyArray<Policy.Any | undefined>): Wrap =>
  Policy.pipeline(...policies.filter((policy) => policy !== undefined))

const makeTimeout = (name: string, limit: NonNullable<Checked["timeout"]>) =>
  Timeout.make(millisOf(limit), { name, abandon: typeof limit === "object" && limit.abandon === true })

/** The Schedule's services come from the layer, so that calls need none. */
const withServices = (schedule: Schedule.Schedule<unknown>) =>
  Effect.map(Effect.context<never>(), (context) =>
    Schedule.fromStep(Effect.map(
      Effect.provideContext(Schedule.toStep(schedule), context),
      (step) => (now: number, error: unknown) => Effect.provideContext(step(now, error), context)
    )))

/** Makes the policies that `options` asks for, and joins them in the safe order. */
export const assemble: (name: string, options: Checked) => Effect.Effect<Shape<string, Options>, unknown, unknown> =
  Effect.fnUntraced(function*(name, options) {
    const { isFailure } = options
    yield* registerCompartment(name, options.description)
    const timeout = options.timeout === undefined ? undefined : yield* makeTimeout(name, options.timeout)
    const fleet = options.fleet && ((yield* options.fleet) as Policy.Any & { readonly drain?: Effect.Effect<void> })
    const rateLimit = options.rateLimit && (yield* RateLimit.make({ ...options.rateLimit, name }))
    const bulkhead = options.bulkhead && (yield* Bulkhead.make({ ...options.bulkhead as Bulkhead.Settings, name }).pipe(
      isFailure ? Effect.provideService(IsFailure, isFailure) : identity
    ))
    const breaker = options.breaker && (yield* CircuitBreaker.make({
      ...options.breaker as CircuitBreaker.Settings,
      name,
      classify: options.breaker.classify ?? options.classify,
      isFailure: both(isFailure, options.breaker.isFailure),
      // Without a shorter timeout, the deadline is the only sign of a dependency that hangs.
      countDeadline: options.breaker.countDeadline ??
        (options.deadline !== undefined && millisOf(options.timeout) >= millisOf(options.deadline))
    }))
    const retry = options.retry && (yield* Retry.make({
      ...options.retry as Retry.Settings,
      name,
      idempotent: false,
      isFailure,
      classify: options.classify,
      schedule: options.retry.schedule && (yield* withServices(options.retry.schedule))
    }))
    const hedge = options.hedge && (yield* Hedge.make({
      ...options.hedge as Hedge.Settings,
      name,
      budget: (options.hedge as Hedge.Settings).budget ?? (retry?.budget || undefined)
    }))
    const deadline = options.deadline === undefined ? undefined : yield* makeTimeout(name, options.deadline)

    const drain = Effect.all([bulkhead?.drain ?? Effect.void, fleet?.drain ?? Effect.void], {
      concurrency: 2,
      discard: true
    })
    // Both at once, so that their times to drain do not add up.
    if (fleet !== undefined) yield* Effect.addFinalizer(() => drain)

    // The bulkhead and the deadline refuse an overdue call by themselves. Without them the breaker would be blamed.
    const tooLate = bulkhead ?? deadline ? undefined : timeout ? overdue : Effect.interrupt

    const inner = join(timeout, fleet, rateLimit)
    const [outerOnce, outerRepeatable] = [false, true].map((idempotent) =>
      join(breaker, hedge?.with({ idempotent }), retry?.with({ idempotent }), deadline)
    )

    const pipeline = (entrance: Wrap = identity, idempotent = options.idempotent): Policy.Policy => {
      const outer = idempotent === true ? outerRepeatable : outerOnce
      const stage: Stage = {
        enter: (work, fiber) => {
          const enclosing = frameOf(fiber)
          if (tooLate !== undefined && isOverdue(enclosing)) return tooLate
          const wrapped = outer(entrance(inner(witnessed(enclosing, work))))
          return enclosing === undefined
            ? enter(wrapped, fiber)
            : Effect.provideService(wrapped, Current, boundary(enclosing))
        }
      }
      return asPolicy((work) => staged(stage, work))
    }

    const withOptions = (call: CallOptions<Options>) => {
      if (!("idempotent" in call)) return pipeline(bulkhead?.with(call))
      const { idempotent, ...claim } = call
      return pipeline(Object.keys(claim).length === 0 ? bulkhead : bulkhead?.with(claim), idempotent)
    }

    return { protect: pipeline(bulkhead), with: withOptions, drain, bulkhead, breaker, rateLimit, fleet }
  })
