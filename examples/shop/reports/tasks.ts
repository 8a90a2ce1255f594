import { Schema } from "effect"
import { Rpc, RpcGroup } from "effect/rpc"

/** `endless` and `oversized` are broken on purpose: one spins for ever, and the other exhausts its heap. */
export const ReportRequest = Schema.Struct({ kind: Schema.Literals(["sales", "endless", "oversized"]) })
export type ReportRequest = typeof ReportRequest.Type

export const Tasks = RpcGroup.make(
  Rpc.make("Render", { payload: ReportRequest, success: Schema.Struct({ orders: Schema.Int, cents: Schema.Int }) })
)
