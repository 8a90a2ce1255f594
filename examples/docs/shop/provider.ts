import { Data, Effect } from "effect"

// Stand-ins for the calls that the manual's examples protect.

export class QuoteError extends Data.TaggedError("QuoteError")<{ readonly cause: unknown }> {}

export class NoSuchAddress extends Data.TaggedError("NoSuchAddress") {}

export const sdk = {
  quote: (order: string, options: { readonly signal: AbortSignal }): Promise<number> =>
    options.signal.aborted ? Promise.reject(options.signal.reason) : Promise.resolve(order.length)
}

export const quote: Effect.Effect<number, QuoteError | NoSuchAddress> = Effect.delay(Effect.succeed(499), 1)

export const query: Effect.Effect<ReadonlyArray<string>> = Effect.delay(Effect.succeed(["row"]), 1)
