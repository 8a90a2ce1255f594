import { Effect } from "effect"
import { Balancer, Dependency, Work } from "effect-bulkhead"
import { effectTrial, type Load } from "../harness/callers.ts"
import type { Case } from "../harness/suite.ts"

const task = () => Promise.resolve(1)
const work = Work.promise(task)
const each = { timeout: "1 second", bulkhead: { limit: 64 }, breaker: {} } as const
const repeats = { retry: { times: 2 }, idempotent: true } as const

const membersOf = (count: number) =>
  Object.fromEntries(Array.from({ length: count }, (_, index) => [`m${index}`, index]))

class Plain extends Dependency.Service<Plain>()("plain", { ...each, ...repeats }) {}

const balanced = (load: Load, count: number, options: Balancer.Settings & { each?: Balancer.MemberOptions }) =>
  effectTrial(
    load,
    Effect.map(
      Balancer.make({ name: "search", members: membersOf(count), ...options, each: options.each as typeof each }),
      (balancer) => () => balancer.run(() => work)
    )
  )

const calls = (callers: number): Case => {
  const load = { calls: 32_000, callers }
  return {
    name: `Timeout, bulkhead, breaker and retry, ${callers} at a time`,
    unit: "ns/call",
    contenders: {
      "Dependency": effectTrial(load, Effect.succeed(() => Plain.protect(work)), Plain.layer),
      "bare call": effectTrial(load, Effect.succeed(() => Effect.promise(task))),
      "Balancer, 3 members": balanced(load, 3, { each, ...repeats }),
      "Balancer, 300 members": balanced(load, 300, { each, ...repeats }),
      "Balancer, 300 in order": balanced(load, 300, { each, ...repeats, pick: "in-order" }),
      "Balancer, 3, no policies": balanced(load, 3, {})
    }
  }
}

const refused = (count: number) =>
  effectTrial(
    { calls: 30_000 / count, callers: 1 },
    Effect.gen(function*() {
      const balancer = yield* Balancer.make({
        name: "search",
        members: membersOf(count),
        each: { bulkhead: { limit: 1 } }
      })
      const hang = Effect.forkScoped(balancer.run(() => Effect.never), { startImmediately: true })
      yield* Effect.replicateEffect(hang, count)
      return () => Effect.flip(balancer.run(() => work))
    })
  )

export const cases: ReadonlyArray<Case> = [
  calls(1),
  calls(32),
  {
    name: "A call that every member refuses",
    unit: "ns/call",
    contenders: { "3 members": refused(3), "300 members": refused(300) }
  }
]
