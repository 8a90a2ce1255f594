import { type Cause, Effect, type Layer, type Stream } from "effect"
import { type Bulkhead, Dependency, Fallback } from "effect-bulkhead"
import { RpcPolicy } from "effect-bulkhead/rpc"
import type { Rpc, RpcClientError } from "effect/rpc"
import { expectTypeOf } from "vitest"
import { type Problem, Rpcs } from "./support.ts"

class Stock extends Dependency.Service<Stock>()("stock", { timeout: "1 second", bulkhead: { limit: 1 } }) {}

type Errors =
  | Problem
  | RpcPolicy.RefusedError
  | RpcPolicy.UnfinishedError
  | RpcClientError.RpcClientError
  | Cause.TimeoutError
  | Bulkhead.BulkheadError<"stock">

export const clients = Effect.gen(function*() {
  const stock = yield* Stock
  const byClass = yield* RpcPolicy.makeClient(Rpcs, Stock)
  const byCall = yield* RpcPolicy.makeClient(Rpcs, ({ tag }) => stock.with({ idempotent: tag === "Ask" }))
  expectTypeOf(byClass.Ask()).toEqualTypeOf<Effect.Effect<string, Errors>>()
  expectTypeOf(byCall.Watch()).toEqualTypeOf<Stream.Stream<number, Errors>>()
  // @ts-expect-error A client's methods have no room for the service that the class requires.
  yield* RpcPolicy.makeClient(Rpcs, () => Stock.protect)
  // @ts-expect-error One fallback cannot answer for every Rpc.
  yield* RpcPolicy.makeClient(Rpcs, Fallback.always(() => Effect.succeed(0)))
})

const layer = RpcPolicy.layer(Rpcs, ({ headers }) => Stock.with({ key: headers.tenant }))

expectTypeOf<Layer.Services<typeof layer>>().toEqualTypeOf<Stock | Rpc.ToHandler<Rpcs>>()
