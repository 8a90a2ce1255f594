import { Effect } from "effect"
import { Bulkhead, Work } from "effect-bulkhead"
import { query as upload, QuoteError, sdk } from "./shop/provider.ts"

const releaseStock = Effect.void

await Effect.gen(function*() {
  const bulkhead = yield* Bulkhead.make({ name: "delivery", limit: 8 })
  // #region usage
  // The permit is held until the promise settles, even if the caller has left.
  const quote = Work.tryPromise({
    try: (signal) => sdk.quote("order-1", { signal }),
    catch: (cause) => new QuoteError({ cause })
  })
  yield* bulkhead(quote)

  // The call returns at once, and its permit stays with the upload.
  const held = Effect.scoped(Effect.andThen(Work.hold, upload))
  yield* bulkhead(Effect.forkDetach(held, { startImmediately: true }))

  // Clean-up that has to run even after an enclosing deadline.
  yield* quote.pipe(Effect.onInterrupt(() => Effect.ignore(Work.detach(bulkhead(releaseStock)))))
  // #endregion
}).pipe(Effect.scoped, Effect.runPromise)
