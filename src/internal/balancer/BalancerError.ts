import * as Schema from "effect/Schema"
import { markAsRejection, rejectionFields, tagsOf } from "../compartment/rejection.ts"
import type { RejectionType } from "../kernel/Refusals.ts"

const Reason = Schema.Union([Schema.TaggedStruct("NoMembers", {}), Schema.TaggedStruct("Closed", {})])

export type Reason = typeof Reason.Type

export class BalancerError extends Schema.TaggedError<BalancerError>()("BalancerError", rejectionFields(Reason)) {
  static {
    markAsRejection(this)
  }

  override get message(): string {
    const balancer = `Balancer ${JSON.stringify(this.compartment)}`
    return this.reason._tag === "NoMembers"
      ? `${balancer} has no members: give it some with setMembers.`
      : `${balancer} is closed: it was drained, or its scope has ended.`
  }
}

export const balancerRejection: RejectionType<Reason> = {
  class: BalancerError,
  reasons: tagsOf(Reason),
  fields: { _tag: "BalancerError" }
}
