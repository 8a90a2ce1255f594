import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import * as Schema from "effect/Schema"
import type * as Limit from "../../Limit.ts"
import { classifierFields } from "../compartment/Classifier.ts"
import { Budget } from "../kernel/Budget.ts"
import * as F from "./fields.ts"
import { parseBoolean, parseRate } from "./parse.ts"

// The one Schema for each policy's options, whether they come from code or from configuration.

const { optional, Struct } = Schema

/** A rule across fields. It returns the field to blame and what is allowed there. */
const rule = <A>(test: (value: A) => readonly [field: string, allowed: string] | undefined) =>
  Schema.makeFilter((value: A) => {
    const broken = test(value)
    return broken && { path: broken[0].split("."), issue: `expected ${broken[1]}` }
  })

const MAX_QUEUE = 1_000_000

export const queue = Struct({ size: F.whole(0, MAX_QUEUE), maxWait: F.anyDuration })

export const limit = Schema.Union([
  F.whole(0),
  Struct({
    min: F.whole(1),
    max: F.whole(1),
    initial: optional(F.whole(1)),
    algorithm: optional(F.callback<Limit.Limit["algorithm"]>())
  }).check(rule(({ max, min }) => max < min ? ["max", `no less than min (${min})`] : undefined))
]).annotateKey({ messageMissingKey: "expected a whole number of 0 or more, or a Limit" })

const partition = Struct({
  reserved: optional(F.whole(0)),
  max: optional(F.whole(1)),
  queue: optional(F.whole(0, MAX_QUEUE))
}).check(rule(({ max = Infinity, reserved = 0 }) => reserved > max ? ["reserved", `at most max (${max})`] : undefined))

export const reservedBy = (partitions: Readonly<Record<string, typeof partition.Type>> = {}): number =>
  Object.values(partitions).reduce((sum, { reserved = 0 }) => sum + reserved, 0)

const bulkheadFields = {
  limit,
  queue: optional(queue),
  drain: optional(F.anyDuration),
  stuckAfter: optional(F.positiveDuration),
  partitions: optional(Schema.Record(Schema.String, partition)),
  perKey: optional(Struct({ limit: F.whole(1), queue: optional(F.whole(0, MAX_QUEUE)) }))
}

const bulkheadRule = rule(({ limit, partitions, perKey, queue }: Schema.Struct.Type<typeof bulkheadFields>) => {
  const reserved = reservedBy(partitions)
  if (reserved > (typeof limit === "number" ? limit : limit.max)) {
    return ["limit", `at least the ${reserved} permits that the partitions have reserved`]
  }
  if (perKey?.queue && queue === undefined) return ["perKey.queue", "0, as the bulkhead has no queue"]
  return undefined
})

export const bulkhead = Struct(bulkheadFields).check(bulkheadRule)

export const namedBulkhead = Struct({ name: F.name, description: optional(F.text), ...bulkheadFields })
  .check(bulkheadRule)

const isFailure = optional(F.callback<(error: unknown) => boolean>())

const breakerFields = {
  window: optional(
    Struct({
      calls: optional(F.whole(1, 1_000_000)),
      duration: optional(F.duration("above zero and up to a day", (millis) => millis > 0 && millis <= 86_400_000))
    }).check(
      rule(({ calls, duration }) =>
        (calls === undefined) === (duration === undefined) ? ["calls", "either calls or duration"] : undefined
      )
    )
  ),
  minimumCalls: optional(F.whole(1)),
  failureRate: optional(F.rate),
  slowCall: optional(Struct({ duration: F.positiveDuration, rate: F.rate })),
  openFor: optional(
    F.field<number | Schedule.Schedule<unknown>>(
      `a finite duration above zero, such as "30 seconds", or a Schedule`,
      (input) => Schedule.isSchedule(input) ? input as Schedule.Schedule<unknown> : F.valueOf(F.finiteDuration, input)
    )
  ),
  probes: optional(F.whole(1, 10_000)),
  countDeadline: optional(F.flag),
  ...classifierFields
}

export const breaker = Struct(breakerFields)

export const namedBreaker = Struct({ name: F.name, ...breakerFields })

const budget = optional(Schema.Union([
  F.field<boolean | Budget>(
    "false, or { ratio, minimum }",
    (input) => input instanceof Budget ? input : parseBoolean(input)
  ),
  Struct({ ratio: optional(F.rate), minimum: optional(F.whole(0)) })
]))

const retryFields = {
  times: optional(F.whole(0)),
  schedule: optional(
    F.field("a Schedule", (input) => Schedule.isSchedule(input) ? input as Schedule.Schedule<unknown> : undefined)
  ),
  baseDelay: optional(F.finiteDuration),
  maxDelay: optional(F.finiteDuration),
  while: isFailure,
  budget
}

export const retry = Struct(retryFields)

export const namedRetry = Struct({
  name: optional(F.name),
  idempotent: optional(F.flag),
  ...classifierFields,
  ...retryFields
})

const hedgeFields = {
  delay: optional(F.finiteDuration),
  percentile: optional(F.field(`a percentile from 50 to below 100, such as 95, 0.95 or "95%"`, (input) => {
    const value = parseRate(input) ?? NaN
    const share = value > 1 ? value / 100 : value
    return share >= 0.5 && share < 1 ? share : undefined
  })),
  times: optional(F.whole(0, 10)),
  budget
}

const hedgeRule = rule(({ delay, percentile }: Schema.Struct.Type<typeof hedgeFields>) =>
  delay === undefined && percentile === undefined ? ["delay", "a delay, a percentile or both"] : undefined
)

export const hedge = Struct(hedgeFields).check(hedgeRule)

export const namedHedge = Struct({ name: optional(F.name), ...hedgeFields }).check(hedgeRule)

const rateLimitFields = {
  limit: F.whole(1),
  window: F.duration("that is finite and at least a millisecond", (millis) => millis >= 1 && millis < Infinity),
  algorithm: optional(F.oneOf("token-bucket", "fixed-window")),
  queue: optional(queue)
}

export const rateLimit = Struct(rateLimitFields)

export const namedRateLimit = Struct({ name: F.name, ...rateLimitFields })

const timeoutFields = { duration: F.positiveDuration, abandon: optional(F.flag) }

export const timeout = Schema.Union([F.positiveDuration, Struct(timeoutFields)])

export const namedTimeout = Struct({ name: optional(F.name), ...timeoutFields })

export const lastGood = Struct({
  name: optional(F.name),
  maxEntries: F.whole(1, 10_000_000),
  maxAge: F.positiveDuration,
  when: isFailure
})

const dependencyFields = {
  description: optional(F.text),
  timeout: optional(timeout),
  fleet: optional(F.field("FleetBulkhead.make({ ... })", (input) => Effect.isEffect(input) ? input : undefined)),
  rateLimit: optional(rateLimit),
  bulkhead: optional(bulkhead),
  breaker: optional(breaker),
  hedge: optional(hedge),
  retry: optional(retry),
  deadline: optional(timeout),
  idempotent: optional(F.flag),
  ...classifierFields
}

export const dependency = Struct(dependencyFields)
