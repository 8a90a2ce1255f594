import * as Schema from "effect/Schema"

const reasons = [
  Schema.TaggedStruct("StartFailed", { detail: Schema.String }),
  Schema.TaggedStruct("Crashed", { detail: Schema.String }),
  Schema.TaggedStruct("OutOfMemory", {
    heapLimitMb: Schema.Int,
    /** Present when this is the limit that was reached. */
    memoryLimitMb: Schema.optionalKey(Schema.Int)
  })
] as const

/** What became of a worker. */
export type Reason = (typeof reasons)[number]["Type"]

export const outOfMemory = (limit: "heapLimitMb" | "memoryLimitMb", megabytes: number): string =>
  `it ran out of memory at its ${limit} of ${megabytes}`

const explain = (reason: Reason): string => {
  switch (reason._tag) {
    case "StartFailed":
      return `could not start a worker: ${reason.detail}`
    case "Crashed":
      return `lost a worker: ${reason.detail}`
    case "OutOfMemory": {
      const limit = reason.memoryLimitMb === undefined ? "heapLimitMb" : "memoryLimitMb"
      return `lost a worker: ${outOfMemory(limit, reason[limit]!)}`
    }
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
