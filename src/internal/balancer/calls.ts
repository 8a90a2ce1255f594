import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import * as Stream from "effect/Stream"
import type { CallInput } from "../dependency/callOptions.ts"
import type { LiveService } from "../dependency/start.ts"
import type { Wrap } from "../kernel/policy.ts"
import { type AnyStream, streamUnder } from "../kernel/Relay.ts"
import { enter, staged } from "../kernel/Step.ts"
import type { AnyEffect } from "../runtime/fibers.ts"
import type { Member } from "./Member.ts"
import type { Members } from "./Members.ts"
import { Route } from "./Route.ts"
import { targetOf, type Work } from "./Visit.ts"

export interface Calls {
  readonly run: (work: Work) => AnyEffect
  readonly stream: (source: (target: unknown) => AnyStream) => AnyStream
}

/** Calls under `outer`, and then under what `policyOf` gives for their member. */
export const callsOf = (members: Members, outer: Wrap, policyOf: (member: Member) => Wrap): Calls => {
  const run: Calls["run"] = (work) =>
    staged({
      enter: (_work, fiber, enclosing) => enter(outer(new Route(members, policyOf, work).effect), fiber, enclosing)
    }, Effect.void)
  const stream: Calls["stream"] = (source) =>
    streamUnder((read) => run(() => read), Stream.unwrap(Effect.withFiberSucceed((fiber) => source(targetOf(fiber)))))
  return { run, stream }
}

/** A member is spared the cost of a quota that only others have. One that none has is left in, to be named as a mistake. */
const forMember = (members: Members, { quotas }: Member, call: CallInput): CallInput => {
  if (quotas === undefined || !Predicate.isObject(call.cost)) return call
  const applies = (name: string) =>
    quotas.includes(name) || !members.current.some((other) => other.quotas?.includes(name))
  return { ...call, cost: Record.filter(call.cost, (_amount, name) => applies(name)) }
}

/** The balancer decides about repeats and the deadline. All the rest is for the member's policies. */
export const callsWith = (members: Members, outer: LiveService, input: CallInput): Calls => {
  if (!Predicate.isObject(input)) return callsOf(members, outer.with(input), () => outer.protect)
  const { deadline, hedge, retry, ...rest } = input as CallInput
  const policy = outer.with({ deadline, hedge, idempotent: rest.idempotent, retry })
  return callsOf(members, policy, (member) => member.service.with(forMember(members, member, rest)))
}
