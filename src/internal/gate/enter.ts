import * as Channel from "effect/Channel"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import type { BulkheadError } from "../errors/BulkheadError.ts"
import { outcomeOf } from "../errors/outcome.ts"
import { Call, type Restore } from "../permit/Call.ts"
import { Current } from "../permit/Frame.ts"
import { type Claim, Permit } from "../permit/Permit.ts"
import { ScopedFrame } from "../permit/ScopedFrame.ts"
import { Timed } from "../permit/TimeLimit.ts"
import { nowOn } from "../time/clock.ts"
import type { Gate } from "./Gate.ts"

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
    return Effect.flatMap(Effect.exit(restore(answered)), (exit) => {
      if (exit._tag === "Success") return proceed(permit, true, input, use, restore)
      gate.withdraw(permit)
      return Effect.failCause(exit.cause)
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
  const timed = work instanceof Timed ? work : undefined
  const call = new Call<A, E>(permit.caller, permit.enclosing, permit.clock, permit, timed?.limit)
  return call.run(timed?.work ?? work, permit.since, restore)
}

export const withPermit = <A, E, R>(
  gate: Gate,
  claim: Claim,
  work: Effect.Effect<A, E, R>
): Effect.Effect<A, E | BulkheadError, R> => acquire(gate, claim, work, runInFiber<A, E, R>)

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

export const streamWithPermit = <A, E, R>(
  gate: Gate,
  claim: Claim,
  stream: Stream.Stream<A, E, R>
): Stream.Stream<A, E | BulkheadError, R> => {
  const inside = (frame: ScopedFrame): Stream.Stream<A, E, R> =>
    Stream.fromChannel(
      Channel.fromTransform((_, scope) =>
        Effect.map(Channel.toPullScoped(stream.channel, scope), (pull) =>
          Effect.withFiber((fiber) => {
            frame.fiber = fiber
            return frame.interrupted ? Effect.interrupt : pull
          }))
      )
    ).pipe(Stream.provideService(Current, frame)) as Stream.Stream<A, E, R>
  // The bracket's scope closes as soon as the stream ends or fails, even while its consumer goes on.
  return Stream.fromChannel(
    Channel.fromTransformBracket((_, __, scope) =>
      Channel.toPullScoped(Stream.unwrap(Effect.map(acquire(gate, claim, scope, bindToScope), inside)).channel, scope)
    )
  )
}
