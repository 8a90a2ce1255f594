import type * as Rpc from "effect/rpc/Rpc"
import * as RpcGroup from "effect/rpc/RpcGroup"
import * as Schema from "effect/Schema"

// What this package assumes about Effect's `Rpc` beyond its documentation.

/** Rpc leaves stacks out of defects, since its clients may be strangers. This keeps them, where a task has the default Schema for defects. */
export const withStacks = <Tasks extends Rpc.Any>(tasks: RpcGroup.RpcGroup<Tasks>): RpcGroup.RpcGroup<Tasks> =>
  RpcGroup.make(
    ...Array.from(
      tasks.requests.values(),
      (rpc): Tasks =>
        (rpc as unknown as Rpc.AnyWithProps).defectSchema === Schema.Defect()
          ? Object.create(rpc, { defectSchema: { value: Schema.Defect({ includeStack: true }) } })
          : rpc
    )
  ).annotateMerge(tasks.annotations)
