import type * as Clock from "effect/Clock"
import * as Schema from "effect/Schema"
import type { Kind } from "../compartment/Registry.ts"
import { counter, gauge } from "../compartment/series.ts"
import { Refusals } from "../kernel/Refusals.ts"
import { nowOn } from "../runtime/clock.ts"
import { balancerRejection } from "./BalancerError.ts"
import type { Member } from "./Member.ts"
import type { Members } from "./Members.ts"

export const BalancerStats = Schema.Struct({ members: Schema.Int, sick: Schema.Int })

export const MemberStats = Schema.Struct({
  state: Schema.Literals(["well", "warming", "paused", "sick", "removed"]),
  /** Waiting, running or abandoned. */
  active: Schema.Int,
  /** Calls that it has started. */
  calls: Schema.Int,
  /** The recent average, once a call has ended. For a Stream, until its first element. */
  latencyMillis: Schema.optionalKey(Schema.Finite)
})

const stateOf = ({ health, isRemoved }: Member, now: number): typeof MemberStats.Type.state => {
  if (isRemoved) return "removed"
  if (health.isSick) return "sick"
  if (!health.isWell(now)) return "paused"
  return health.weight(now) < 1 ? "warming" : "well"
}

export const balancerKind: Kind<Members> = {
  id: "balancer",
  series: () => [
    gauge("balancer.members", "Members that take calls, sick ones included", ({ current }) => current.length),
    gauge("balancer.sick", "Members that are left out for their failures", ({ sick }) => sick),
    ...Refusals.series<Members>("balancer.rejections", "Calls that no member was asked for", balancerRejection.reasons)
  ],
  status: ({ current: { length: members }, sick }) => ({
    balancer: { members, sick },
    problems: members === 0
      ? ["it has no members"]
      : sick * 2 > members
      ? [`${sick} of ${members} members are sick`]
      : []
  })
}

export const memberKind = (clock: Clock.Clock): Kind<Member> => ({
  id: "member",
  series: () => [
    counter("balancer.member.calls", "Calls that the member started", ({ totals }) => totals.calls),
    counter("balancer.member.ejections", "Times that it fell sick", ({ totals }) => totals.ejections)
  ],
  status: (member) => {
    const { active, health: { latency }, totals: { calls } } = member
    const state = stateOf(member, nowOn(clock))
    return {
      member: { state, active, calls, ...latency !== undefined && { latencyMillis: latency } },
      problems: state === "sick" ? ["it is left out, as its latest calls all failed"] : []
    }
  }
})
