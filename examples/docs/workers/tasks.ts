import { Schema } from "effect"
import { Rpc, RpcGroup } from "effect/rpc"

// #region tasks
export class TooLarge extends Schema.TaggedError<TooLarge>()("TooLarge", { max: Schema.Int }) {}

export const Tasks = RpcGroup.make(
  Rpc.make("CountPrimes", { payload: { below: Schema.Int }, success: Schema.Int, error: TooLarge })
)
// #endregion
