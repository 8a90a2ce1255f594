// The shop's compartments. These are the defaults: limits.yaml and the environment override them field by field.
import { Dependency } from "effect-bulkhead"

/** The slots that every route shares, as it would share a pool of threads or database connections. */
export class Operations extends Dependency.Service<Operations>()("operations", {
  description: "Shared by all routes. Checkout keeps 4 slots, and no tenant gets more than half.",
  bulkhead: {
    limit: 40,
    queue: { size: 200, maxWait: "1 second" },
    partitions: { checkout: { reserved: 4 }, reports: { max: 4, queue: 20 } },
    perKey: { limit: 20, queue: 40 }
  }
}) {}

/** However slow the delivery provider gets, it ties up 8 slots at most, each for 300 ms at most. */
export class Delivery extends Dependency.Service<Delivery>()("delivery", {
  description: "The delivery provider. It answers in 20 ms when it is healthy.",
  timeout: "250 millis",
  bulkhead: { limit: 8, queue: { size: 8, maxWait: "50 millis" } },
  breaker: { window: { calls: 100 }, openFor: "2 seconds" },
  retry: { times: 1 },
  deadline: "300 millis",
  idempotent: true
}) {}

/** How many reports are rendered at once, each in a worker process. The rest wait in their queue. */
export class Rendering extends Dependency.Service<Rendering>()("rendering", {
  description: "Report jobs, one for each worker process.",
  bulkhead: { limit: 2 }
}) {}
