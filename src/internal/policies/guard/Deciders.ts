import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import { startFiber } from "../../runtime/fibers.ts"
import type { Decider, UserGuard } from "./UserGuard.ts"

export type MakeDecider = (values: unknown) => Decider | Effect.Effect<Decider, never, Scope.Scope>

/** Gives a user's guard its options: through its own `update`, or by making it anew. */
export class Deciders {
  private readonly make: MakeDecider
  private readonly context: Context.Context<Scope.Scope>
  private values: unknown = undefined
  private scope: Scope.Closeable | undefined = undefined
  private isRemaking = false

  /** `context` has the services that `make` needs. */
  constructor(make: MakeDecider, context: Context.Context<Scope.Scope>) {
    this.make = make
    this.context = context
  }

  /** Each decider has a Scope of its own, so that what an earlier one started ends when it is replaced. */
  start(values: unknown): Effect.Effect<Decider> {
    const { context, make } = this
    return Effect.gen({ self: this }, function*() {
      this.values = values
      const scope = yield* Scope.fork(Context.get(context, Scope.Scope))
      const decider = yield* Effect.suspend(() => {
        const made = make(values)
        return Effect.isEffect(made) ? Scope.provide(made, scope) : Effect.succeed(made)
      }).pipe(Effect.onError((cause) => Scope.close(scope, Exit.failCause(cause))))
      this.scope = scope
      return decider
    })
  }

  update(guard: UserGuard, values: unknown): void {
    if (Equal.equals(values, this.values)) return
    this.values = values
    const { decider } = guard
    if (decider.update === undefined) return this.remake(guard)
    try {
      decider.update(values as never)
      guard.follow(decider)
    } catch (defect) {
      guard.failToUpdate(Cause.die(defect))
    }
  }

  /** The old decider serves until the new one is ready, which is at once unless `make` has to wait. */
  private remake(guard: UserGuard): void {
    if (this.isRemaking) return
    this.isRemaking = true
    const catchUp: Effect.Effect<void> = Effect.suspend(() => {
      const { scope, values } = this
      return this.start(values).pipe(
        Effect.flatMap((decider) => (guard.follow(decider), Scope.close(scope!, Exit.void))),
        Effect.catchCause((cause) => Effect.sync(() => guard.failToUpdate(cause))),
        Effect.flatMap(() => {
          this.isRemaking = this.values !== values
          return this.isRemaking ? catchUp : Effect.void
        })
      )
    })
    const owner = Context.get(this.context, Scope.Scope)
    startFiber(this.context, Effect.forkIn(catchUp, owner, { startImmediately: true }))
  }
}
