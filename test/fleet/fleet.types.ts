import { type Cause, Effect, type Layer, type Option, type Scope, Stream } from "effect"
import { type Bulkhead, Dependency, Fallback } from "effect-bulkhead"
import { FleetBulkhead, FleetStore } from "effect-bulkhead/fleet"
import type { Redis } from "effect/persistence"
import { expectTypeOf } from "vitest"

// These are checked by the compiler, as part of `npm test`, and never run.

type Full = Bulkhead.BulkheadError<"payments">
type Lost = FleetBulkhead.LeaseLostError<"payments">

declare const charge: Effect.Effect<number, "declined">

const strict = FleetBulkhead.make({ name: "payments", limit: 8 })
const lenient = FleetBulkhead.make({ name: "payments", limit: 8, whenStoreDown: { localLimit: 2 } })
declare const whenStoreDown: FleetBulkhead.WhenStoreDown

expectTypeOf(strict).toEqualTypeOf<
  Effect.Effect<FleetBulkhead.FleetBulkhead<"payments">, never, Scope.Scope | FleetStore.FleetStore>
>()
expectTypeOf(FleetBulkhead.fencingToken).toEqualTypeOf<Effect.Effect<Option.Option<number>>>()
expectTypeOf(FleetStore.layerRedis).toEqualTypeOf<Layer.Layer<FleetStore.FleetStore, never, Redis.Redis>>()

export const policies = Effect.gen(function*() {
  const fleet = yield* strict
  expectTypeOf(charge.pipe(fleet)).toEqualTypeOf<Effect.Effect<number, "declined" | Full | Lost>>()
  expectTypeOf(fleet.stream(Stream.fromEffect(charge))).toEqualTypeOf<Stream.Stream<number, "declined" | Full | Lost>>()
  expectTypeOf(fleet.scoped).toEqualTypeOf<Effect.Effect<void, Full, Scope.Scope>>()
  expectTypeOf(charge.pipe(yield* lenient)).toEqualTypeOf<Effect.Effect<number, "declined" | Full>>()
  const either = yield* FleetBulkhead.make({ name: "payments", limit: 8, whenStoreDown })
  expectTypeOf(charge.pipe(either)).toEqualTypeOf<Effect.Effect<number, "declined" | Full | Lost>>()
})

class Strict extends Dependency.Service<Strict>()("payments", {
  timeout: "1 second",
  fleet: FleetBulkhead.make({ name: "payments", limit: 8 })
}) {}
class Lenient extends Dependency.Service<Lenient>()("payments", {
  fleet: FleetBulkhead.make({ name: "payments", limit: 8, whenStoreDown: { localLimit: 2 } })
}) {}

expectTypeOf(charge.pipe(Strict.protect))
  .toEqualTypeOf<Effect.Effect<number, "declined" | Cause.TimeoutError | Full | Lost, Strict>>()
expectTypeOf(charge.pipe(Lenient.protect)).toEqualTypeOf<Effect.Effect<number, "declined" | Full, Lenient>>()
// A lost lease is no refusal: the work had started.
expectTypeOf(charge.pipe(Strict.protect, Fallback.when(Strict.refused, () => Effect.succeed(0 as number))))
  .toEqualTypeOf<Effect.Effect<number, "declined" | Cause.TimeoutError | Lost, Strict>>()
expectTypeOf(Strict.layer).toEqualTypeOf<Layer.Layer<Strict, never, FleetStore.FleetStore>>()
expectTypeOf(Strict.use(({ fleet }) => fleet.stats)).toEqualTypeOf<Effect.Effect<FleetBulkhead.Stats, never, Strict>>()

// @ts-expect-error The store is missing.
void Effect.runPromise(charge.pipe(Strict.protect, Effect.provide(Strict.layer)))
// @ts-expect-error A misspelt key.
void FleetBulkhead.make({ name: "payments", limit: 8, leas: "1 second" })
// @ts-expect-error There is no way to admit everything.
void FleetBulkhead.make({ name: "payments", limit: 8, whenStoreDown: "allow" })
