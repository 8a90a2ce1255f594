import { Effect } from "effect"
import { Bulkhead, Work } from "effect-bulkhead"
import { query as upload, QuoteError, sdk } from "./shop/provider.ts"

const sendReceipt = Effect.void

await Effect.gen(function*() {
  const bulkhead = yield* Bulkhead.make({ name: "delivery", limit: 8 })
  // #region usage
  // The permit is held until the promise settles, even if the caller has left.
  const quote = Work.tryPromise({
    try: (signal) => sdk.quote("order-1", { signal }),
    catch: (cause) => new QuoteError({ cause })
  })
  yield* bulkhead(quote)

  // The call returns at once, and its permit stays with the upload. The fiber has to start before the call returns.
  const held = Effect.scoped(Effect.andThen(Work.hold, upload))
  yield* bulkhead(Effect.forkDetach(held, { startImmediately: true }))

  // A job that its caller does not wait for, free of the caller's permit and deadline.
  yield* bulkhead(Effect.forkDetach(Work.detach(bulkhead(sendReceipt))))
  // #endregion
}).pipe(Effect.scoped, Effect.runPromise)
