import * as Schema from "effect/Schema"

const reasons = [
  Schema.TaggedStruct("StartFailed", { detail: Schema.String }),
  Schema.TaggedStruct("Crashed", { detail: Schema.String }),
  Schema.TaggedStruct("OutOfMemory", { heapLimitMb: Schema.Int })
] as const

/** What became of a worker. */
export type Reason = (typeof reasons)[number]["Type"]

export const explain = (reason: Reason): string => {
  switch (reason._tag) {
    case "StartFailed":
      return `could not start a worker: ${reason.detail}`
    case "Crashed":
      return `lost a worker: ${reason.detail}`
    case "OutOfMemory":
      return `lost a worker: it ran out of memory at its heapLimitMb of ${reason.heapLimitMb}`
  }
}

export class WorkerPoolError extends Schema.TaggedError<WorkerPoolError>()("WorkerPoolError", {
  compartment: Schema.String,
  reason: Schema.Union(reasons)
}) {
  override get message(): string {
    return `Worker pool ${JSON.stringify(this.compartment)} ${explain(this.reason)}`
  }
}
