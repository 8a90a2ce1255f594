import { Effect } from "effect"
import { Dependency, Work } from "effect-bulkhead"
import { deepStrictEqual } from "node:assert"

class ProviderError extends Error {
  readonly status: number

  constructor(status: number) {
    super(`The provider answered ${status}`)
    this.status = status
  }
}

// #region classify
class Payments extends Dependency.Service<Payments>()("payments", {
  breaker: {},
  retry: { times: 2 },
  classify: (error) => {
    if (!(error instanceof ProviderError)) return undefined // the built-in verdict
    if (error.status === 429) return "throttled"
    return error.status === 402 || error.status === 404 ? "answer" : "failure"
  }
}) {}
// #endregion

const runsAfter = (status: number) =>
  Effect.suspend(() => {
    let runs = 0
    const charge = Work.tryPromise(() => (runs++, Promise.reject(new ProviderError(status))))
    return Effect.map(Effect.exit(Payments.protect(charge)), () => runs)
  })

const runs = await Effect.runPromise(Effect.provide(Effect.forEach([402, 429, 500], runsAfter), Payments.layer))
deepStrictEqual(runs, [1, 3, 1])
