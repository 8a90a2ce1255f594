import { Cause, Effect, Exit, Fiber, Layer, Logger, Metric, Random, Scheduler, Scope } from "effect"
import { RateLimit, Status } from "effect-bulkhead"
import { describeExit, heapUsed, resultOf, start } from "../../support.ts"
import { diceOf } from "../dice.ts"
import { randomCall, type World } from "./calls.ts"
import { Loop } from "./Loop.ts"
import { makeBalancer, makeDependency, type Target } from "./targets.ts"

/** Simulated milliseconds in which any call ends, and any pause or open circuit is over. */
const REST = 600_000

/** A dependency with no policy that can refuse has no error with which to say that it is closed. */
const EXPECTED_DEFECT = /^bug$|is closed: it was drained|a call inside it to the same dependency/

export interface Findings {
  readonly faults: Set<string>
  /** How many calls ended in each way. */
  readonly results: Map<string, number>
  /** Bytes, from a third of the calls to the last. Only a run that asks for it measures it. */
  heapGrowth?: number
}

type Setting = Omit<World, "meddle">

const traffic = Effect.fnUntraced(
  function*(setting: Setting, calls: number, results: Findings["results"], drains: boolean) {
    const { complain, dice: { int, oneIn, pick }, loop, targets } = setting
    const pending = new Set<Fiber.Fiber<unknown, unknown>>()
    const fork = Effect.runForkWith(yield* Effect.context<never>())
    const changing = new Set<Target>()
    const change = (target: Target) => {
      if (changing.has(target)) return
      changing.add(target)
      fork(target.change).addObserver((exit) => {
        changing.delete(target)
        if (exit._tag === "Failure") complain(`A change failed: ${Cause.pretty(exit.cause)}`)
      })
    }
    const meddle = () => oneIn(4) ? change(pick(targets)) : pick([...pending])?.interruptUnsafe()
    const world: World = { ...setting, meddle }
    const drainAt = drains ? int(calls / 2, calls) : -1
    const gap = pick([0.3, 1, 4])
    let dueAt = loop.now
    for (let made = 0; made < calls; made++) {
      dueAt += oneIn(3) ? 0 : int(0, 30) * gap / 10
      if (dueAt > loop.now) yield* Effect.sleep(dueAt - loop.now)
      if (made === drainAt) yield* start(pick(targets).drain)
      if (oneIn(100)) change(pick(targets))
      const call = oneIn(15) ? Effect.uninterruptible(randomCall(world)) : randomCall(world)
      const stepped = oneIn(5) ? Effect.provideService(call, Scheduler.MaxOpsBeforeYield, int(3, 64)) : call
      const fiber = yield* Effect.forkChild(stepped)
      if (oneIn(8)) loop.after(pick([0, int(0, 10), int(0, 100)]), () => fiber.interruptUnsafe())
      pending.add(fiber)
      fiber.addObserver((exit) => {
        pending.delete(fiber)
        const result = exit._tag === "Failure" && Cause.squash(exit.cause) instanceof DOMException
          ? "interrupted"
          : describeExit(exit)
        const defect = exit._tag === "Failure" && (Cause.hasDies(exit.cause) || typeof result !== "string")
          ? Cause.squash(exit.cause) as Error
          : undefined
        if (defect !== undefined && !EXPECTED_DEFECT.test(defect.message ?? defect)) {
          complain(`A defect: ${defect.stack}`)
        }
        const label = defect === undefined ? result : "died"
        results.set(label, (results.get(label) ?? 0) + 1)
      })
    }
    yield* Effect.sleep(REST)
    if (pending.size > 0) complain("A caller never settled")
    if (changing.size > 0) complain("A change never ended")
  }
)

const checkAtRest = Effect.fnUntraced(function*({ complain, targets }: Setting) {
  for (const { options: _, observation: __, ...compartment } of (yield* Status.snapshot).compartments) {
    const left = /"(active|queued|abandoned|stuck|running|waiting)":[^0]/.exec(JSON.stringify(compartment))
    if (left !== null) complain(`${compartment.name} still counts calls as ${left[1]}: ${JSON.stringify(compartment)}`)
  }
  for (const { name, run, upstreams } of targets) {
    if (upstreams.some(({ busy }) => busy !== 0)) complain(`${name} has work that never ended`)
    const result = yield* resultOf(run({}, () => Effect.void))
    const isFit = result === "ok" || result === "NoMembers" || upstreams[0].isDrained
    if (!isFit) complain(`${name} refuses a call although it is idle: ${result}`)
  }
})

/** Random dependencies and a balancer, under random calls and changes. One seed always gives the same run. */
export const runWorld = async (
  seed: number,
  calls: number,
  findings: Findings,
  measuresHeap = false
): Promise<void> => {
  const random = Effect.runSync(Random.withSeed(Random.Random, seed))
  const dice = diceOf(random)
  const blocks = dice.oneIn(4) ? dice.pick([1, 3]) : 0
  // A fiber that is preempted after it has its turn, while others block the loop, starts later than any margin allows.
  const loop = new Loop(blocks === 0)
  const kinds = new Set<string>()
  const complain = (fault: string) => {
    const kind = fault.split(":")[0]
    if (!kinds.has(kind)) findings.faults.add(`Seed ${seed}, at ${loop.now.toFixed(1)} ms: ${fault}`)
    kinds.add(kind)
  }
  const hasStore = dice.oneIn(2)
  const main = Effect.gen(function*() {
    const scope = yield* Scope.make()
    const targets = yield* Effect.all([
      makeDependency("a", dice, complain),
      makeDependency("b", dice, complain),
      makeBalancer("pool", dice, complain)
    ]).pipe(Scope.provide(scope))
    const world: Setting = { dice, loop, targets, complain, blocks, failing: dice.pick([2, 6, 30]) }
    if (measuresHeap) yield* traffic(world, calls / 3, findings.results, false)
    const before = measuresHeap ? heapUsed() : 0
    yield* traffic(world, measuresHeap ? calls * 2 / 3 : calls, findings.results, !measuresHeap && dice.oneIn(3))
    if (measuresHeap) findings.heapGrowth = Math.max(findings.heapGrowth ?? -Infinity, heapUsed() - before)
    yield* checkAtRest(world)
    yield* Scope.close(scope, Exit.void)
    if ((yield* Status.snapshot).compartments.length > 0) complain("A compartment outlived its Scope")
  })
  const logger = Logger.make(({ cause, logLevel, message }) => {
    if (logLevel === "Error" && Cause.squash(cause) !== "bug") complain(`An error was logged: ${String(message)}`)
  })
  const { exit, isIdle } = await loop.run(
    main.pipe(
      Effect.provide([hasStore ? RateLimit.layerMemory : Layer.empty, Logger.layer([logger])]),
      Effect.provideService(Metric.MetricRegistry, new Map()),
      Effect.provideService(Random.Random, random)
    ),
    10 * REST
  )
  if (exit?._tag !== "Success") complain(`The run did not end well: ${exit && Cause.pretty(exit.cause)}`)
  else if (!isIdle) complain("A timer outlived its Scope")
}
