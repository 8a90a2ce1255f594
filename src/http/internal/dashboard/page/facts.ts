import type { Compartment } from "../../../../Status.ts"
import type { Card } from "../view.ts"
import type { Child, Kit } from "./kit.ts"

/** A line for each policy of a compartment, but for its permits. */
export type Facts = (compartment: Compartment, card: Card) => Child

export const makeFacts = ({ duration, h, line, number, percent }: Kit): Facts => {
  type Fact = readonly [label: string, ...value: Array<Child>]

  const circuit = { Closed: "closed", Open: "open", HalfOpen: "half-open", ForcedOpen: "forced open" }
  const state = (text: string, isFine: boolean) => h(isFine ? "b" : "b.bad", text)
  const rest = (...parts: Array<string | false | undefined>) => line(...parts) && ` · ${line(...parts)}`
  const some = (count: number, label: string) => count > 0 && `${number(count)} ${label}`

  const ofBreaker = ({ breaker }: Compartment): Array<Fact> => {
    if (breaker === undefined) return []
    const { calls, circuits, failures, opened, slowCalls } = breaker
    const own: Fact = [
      "Breaker",
      state(circuit[breaker.state], breaker.state === "Closed"),
      rest(
        calls > 0 && `${number(failures)} of ${number(calls)} failed`,
        some(slowCalls, "slow"),
        opened > 0 && `has opened ${opened === 1 ? "once" : `${number(opened)} times`}`
      )
    ]
    if (circuits === undefined || circuits.worst.length === 0) return [own]
    const worst = circuits.worst.map(({ key, partition, rejected, state }) =>
      h("div", h("bdi", line(partition, key)), `: ${circuit[state]}, ${number(rejected)} refused`)
    )
    const counts = line(
      some(circuits.open, "open"),
      some(circuits.halfOpen, "half-open"),
      some(circuits.closed, "closed")
    )
    return [own, ["Circuits", counts, ...worst]]
  }

  const ofRateLimit = ({ rateLimit }: Compartment, { spending }: Card): Array<Fact> => {
    if (rateLimit === undefined) return []
    const use = ({ limit, windowMillis }: { limit: number; windowMillis: number }, rate: number | undefined) => [
      h("b", `${number(limit)} in ${duration(windowMillis)}`),
      rest(rate !== undefined && `running at ${percent(rate * windowMillis / 1000 / limit)} of that`)
    ]
    const { queued, quotas, throttled } = rateLimit
    return [
      ["Rate limit", ...use(rateLimit, spending?.calls), rest(some(queued, "queued"), some(throttled, "throttled"))],
      ...Object.entries(quotas).map(([name, quota]): Fact => [
        "Quota",
        h("bdi", name),
        ": ",
        ...use(quota, spending?.quotas[name])
      ])
    ]
  }

  const ofOthers = ({ balancer, guards = {}, hedge, member, shed }: Compartment): Array<Fact | undefined> => [
    shed && [
      "Shedder",
      state(shed.shedding ? "shedding" : "not shedding", !shed.shedding),
      rest(shed.queued > 0 && `${number(shed.queued)} queued, for up to ${duration(shed.waitMillis)}`)
    ],
    balancer && ["Members", state(`${balancer.members - balancer.sick} of ${balancer.members} well`, !balancer.sick)],
    member && [
      "Member",
      state(member.state, member.state !== "sick"),
      rest(
        `${member.active} in flight`,
        member.latencyMillis !== undefined && `takes ${duration(member.latencyMillis)}`
      )
    ],
    hedge && ["Hedges", `${number(hedge.sent)} sent · ${number(hedge.won)} won`],
    ...Object.entries(guards).map(([kind, { gauges, rejected, waiting }]): Fact => [
      "Guard",
      h("b", kind),
      rest(
        `${number(rejected)} refused in all`,
        some(waiting, "waiting"),
        ...Object.entries(gauges).map(([name, value]) => `${name} ${value === null ? "–" : number(value)}`)
      )
    ])
  ]

  const reasons: Record<string, string | undefined> = {
    Full: "with no free permit",
    WaitTimeout: "after waiting too long",
    KeyFull: "over a key's share",
    PartitionFull: "over a partition's share",
    Displaced: "pushed out of the queue"
  }

  const refusalsOf = ({ breaker, bulkhead, rateLimit, shed }: Compartment) =>
    line(
      some(breaker?.rejected ?? 0, "by the breaker"),
      some(rateLimit?.rejected ?? 0, "by the rate limit"),
      some(shed?.rejected ?? 0, "by the shedder"),
      ...Object.entries(bulkhead?.rejections ?? {}).map(([reason, count]) => some(count, reasons[reason] ?? reason))
    )

  const hasRefused = (each: Compartment) =>
    each.mode !== "observe" && (refusalsOf(each) !== "" || each.balancer !== undefined
      || Object.values(each.guards ?? {}).some(({ rejected }) => rejected > 0))

  const ofRefusals = (compartment: Compartment, { compartments, condition }: Card): Array<Fact> => {
    // A call also ends as refused when its work meets another compartment's rejection.
    if (condition === "refusing" && compartment === compartments[0] && !compartments.some(hasRefused)) {
      return [["Refused", "by none of its own policies, so look at what it calls"]]
    }
    const counts = refusalsOf(compartment)
    return counts === "" || compartment.mode === "observe" ? [] : [["Refused so far", counts]]
  }

  const ofPartitions = ({ bulkhead }: Compartment): Array<Fact> => {
    const rows = Object.entries(bulkhead?.partitions ?? {}).map(([name, { active, queued, reserved }]) =>
      h("div", h("bdi", name), `: ${line(`${active} held`, some(reserved, "reserved"), some(queued, "queued"))}`)
    )
    return rows.length === 0 ? [] : [["Partitions", ...rows]]
  }

  return (compartment, card) => {
    const facts = [ofBreaker, ofRateLimit, ofOthers, ofRefusals, ofPartitions].flatMap((of) => of(compartment, card))
    const rows = facts.flatMap((fact) => fact === undefined ? [] : [h("dt", fact[0]), h("dd", ...fact.slice(1))])
    return rows.length > 0 && h("dl", ...rows)
  }
}
