// What a pool and its worker say to each other. Copying Rpc's own nested objects costs several times as much as these.

export type Request = readonly [
  kind: "Request",
  id: number,
  tag: string,
  payload: unknown,
  traceId?: string,
  spanId?: string,
  sampled?: boolean
]

export type ToWorker = Request | readonly [kind: "Interrupt", id: number] | readonly [kind: "Close"]

/** A task's encoded value, or its encoded Cause. */
export type Reply = readonly [kind: "Success" | "Failure", id: number, encoded: unknown]

export type FromWorker =
  | Reply
  | readonly [kind: "Ready"]
  | readonly [kind: "Defect", defect: unknown]
  | readonly [kind: "MemoryCheckStarted"]
  | readonly [kind: "MemoryCheckEnded", nearLimit: boolean]
