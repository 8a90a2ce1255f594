import { Effect, Stream } from "effect"
import { Bulkhead, Status } from "effect-bulkhead"

await Effect.gen(function*() {
  yield* Bulkhead.make({ name: "db", limit: 8 })
  // #region status
  const { compartments } = yield* Status.snapshot
  for (const { bulkhead, health, name, problems } of compartments) {
    yield* Effect.log(name, health, problems, bulkhead?.active)
  }
  // #endregion

  // #region events
  yield* Status.events.pipe(
    Stream.filter((event) => event._tag === "LateResult"),
    Stream.runForEach((event) => Effect.log("Ended after its caller left", event.compartment, event.exit)),
    Effect.forkScoped({ startImmediately: true })
  )
  // #endregion
}).pipe(Effect.scoped, Effect.runPromise)
