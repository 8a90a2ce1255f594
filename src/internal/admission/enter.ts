import type { NonEmptyReadonlyArray } from "effect/Array"
import type * as Cause from "effect/Cause"
import * as Channel from "effect/Channel"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Pull from "effect/Pull"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { Call, type Restore } from "../kernel/Call.ts"
import { Current, witnessed } from "../kernel/Frame.ts"
import { outcomeOf } from "../kernel/outcome.ts"
import { ScopedFrame } from "../kernel/ScopedFrame.ts"
import { TimeLimit } from "../kernel/TimeLimit.ts"
import { nowOn } from "../runtime/clock.ts"
import { Staged } from "../runtime/Staged.ts"
import type { BulkheadError } from "./BulkheadError.ts"
import type { Gate } from "./Gate.ts"
import { type Claim, Permit } from "./Permit.ts"

// The three ways of holding a permit: for an effect, for a Scope and for a Stream.

/** Puts a started permit into a frame before the caller can be interrupted again. */
type Use<In, A, E, R> = (permit: Permit, input: In, restore: Restore) => Effect.Effect<A, E, R>

const acquire = <In, A, E, R>(
  gate: Gate,
  claim: Claim,
  input: In,
  use: Use<In, A, E, R>
): Effect.Effect<A, E | BulkheadError, R> =>
  Effect.uninterruptibleMask((restore) => {
    const permit = new Permit(gate, claim, Fiber.getCurrent()!)
    gate.arrive(permit)
    if (permit.state !== "waiting") return proceed(permit, false, input, use, restore)
    const answered = Effect.callback<void>((resume) => {
      if (permit.state === "waiting") permit.resume = resume
      else resume(Effect.void)
    })
    return Effect.matchCauseEffect(restore(answered), {
      onSuccess: () => proceed(permit, true, input, use, restore),
      onFailure: (cause) => {
        gate.withdraw(permit)
        return Effect.failCause(cause)
      }
    })
  })

const proceed = <In, A, E, R>(
  permit: Permit,
  waited: boolean,
  input: In,
  use: Use<In, A, E, R>,
  restore: Restore
): Effect.Effect<A, E | BulkheadError, R> => {
  if (permit.refusal === undefined) permit.gate.start(permit, nowOn(permit.clock), waited)
  return permit.refusal === undefined ? use(permit, input, restore) : Effect.fail(permit.refusal)
}

const runInFiber = <A, E, R>(
  permit: Permit,
  work: Effect.Effect<A, E, R>,
  restore: Restore
): Effect.Effect<A, E, R> => {
  // A timeout directly inside shares the fiber.
  const limit = work instanceof Staged && work.stage instanceof TimeLimit ? work.stage : undefined
  const call = new Call<A, E>(permit.caller, permit.enclosing, permit.clock, permit, limit)
  return call.run(limit === undefined ? work : (work as unknown as Staged).work as typeof work, permit.since, restore)
}

export const withPermit = <A, E, R>(
  gate: Gate,
  claim: Claim,
  work: Effect.Effect<A, E, R>
): Effect.Effect<A, E | BulkheadError, R> => acquire(gate, claim, work, runInFiber<A, E, R>)

const runWitnessed = <A, E, R>(permit: Permit, work: Effect.Effect<A, E, R>, restore: Restore) =>
  runInFiber(permit, witnessed(permit.enclosing, work), restore)

/** `withPermit` for a user's work. */
export const protect = <A, E, R>(
  gate: Gate,
  claim: Claim,
  work: Effect.Effect<A, E, R>
): Effect.Effect<A, E | BulkheadError, R> => acquire(gate, claim, work, runWitnessed<A, E, R>)

const bindToScope = (permit: Permit, scope: Scope.Scope): Effect.Effect<ScopedFrame> => {
  const frame = new ScopedFrame(permit)
  const release = Scope.addFinalizerExit(scope, (exit) =>
    Effect.sync(() => {
      const now = nowOn(permit.clock)
      permit.settle(outcomeOf(exit), now)
      frame.end(now)
    }))
  return Effect.as(release, frame)
}

export const scopedPermit = (gate: Gate, claim: Claim): Effect.Effect<void, BulkheadError, Scope.Scope> =>
  Scope.Scope.use((scope) => acquire(gate, claim, scope, bindToScope)).pipe(
    Effect.flatMap((frame) => Effect.updateServiceScoped(Current, () => frame))
  )

export const streamWithPermit =
  (gate: Gate, claim: Claim) => <A, E, R>(stream: Stream.Stream<A, E, R>): Stream.Stream<A, E | BulkheadError, R> =>
    Stream.fromChannel(Channel.fromTransform((_, outer) =>
      Effect.sync(() => {
        // This scope closes as soon as the stream ends or fails, even while its consumer goes on.
        const scope = Scope.forkUnsafe(outer)
        const close = (cause: Cause.Cause<unknown>) => Scope.close(scope, Pull.doneExitFromCause(cause))
        const begin = (frame: ScopedFrame) =>
          frame.inside(
            Effect.flatMap(Channel.toPullScoped(stream.channel, scope), (next) => {
              pull = frame.inside(next, close)
              return next
            }),
            close
          )
        let pull: Pull.Pull<NonEmptyReadonlyArray<A>, E | BulkheadError, void, R> = Effect.flatMap(
          Effect.onError(acquire(gate, claim, scope, bindToScope), close),
          begin
        )
        return Effect.suspend(() => pull)
      })
    ))
