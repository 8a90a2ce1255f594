import { Effect } from "effect"
import { Bulkhead, Work } from "effect-bulkhead"
import { query as upload, QuoteError, sdk } from "./shop/provider.ts"

const sendReceipt = Effect.void

await Effect.gen(function*() {
  const bulkhead = yield* Bulkhead.make({ name: "delivery", limit: 8 })
  // #region usage
  const quote = Work.tryPromise({
    try: (signal) => sdk.quote("order-1", { signal }),
    catch: (cause) => new QuoteError({ cause })
  })
  yield* bulkhead(quote)
  // #endregion

  // #region background
  // The call returns at once, and its permit stays with the upload.
  const held = Effect.scoped(Effect.andThen(Work.hold, upload))
  yield* bulkhead(Effect.forkDetach(held, { startImmediately: true }))

  // The receipt takes a permit of its own.
  yield* bulkhead(Effect.forkDetach(Work.detach(bulkhead(sendReceipt))))
  // #endregion
}).pipe(Effect.scoped, Effect.runPromise)
