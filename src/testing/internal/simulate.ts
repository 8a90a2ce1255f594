import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Layer from "effect/Layer"
import * as Metric from "effect/Metric"
import * as Random from "effect/Random"
import * as References from "effect/References"
import * as Scope from "effect/Scope"
import { registryOf } from "../../internal/extension/telemetry.ts"
import { check } from "../../internal/options/check.ts"
import { formatMillis } from "../../internal/runtime/clock.ts"
import * as Status from "../../Status.ts"
import type { Progress } from "../Scenario.ts"
import { leaksOf } from "./leaks.ts"
import { randomFor } from "./options.ts"
import { Plan, sliceOf } from "./Plan.ts"
import { Recording } from "./record/Recording.ts"
import { Result } from "./record/Result.ts"
import { CurrentRun, Run } from "./Run.ts"
import { SimulationError } from "./SimulationError.ts"
import { ADVICE } from "./time/AsyncMonitor.ts"
import { Timeline, toNanos } from "./time/Timeline.ts"
import { Traffic } from "./Traffic.ts"

type Services = Context.Context<never>

/** The simulated time that building the layers may take, and closing them. */
const LAYER_TIMEOUT = 600_000

/** Real milliseconds between reports of progress. */
const PROGRESS_EVERY = 2000

const printProgress = ({ duration, elapsed, requests }: Progress): void => {
  const done = `${formatMillis(Math.floor(elapsed / 1000) * 1000)} of ${formatMillis(duration)}`
  process.stderr.write(`Simulated ${done}, ${requests.toLocaleString("en-US")} requests\n`)
}

/** What one simulated process has to itself: its metrics, status and random numbers. */
const isolate = (parent: Services, plan: Plan, purpose: string, metrics: Metric.MetricRegistry): Services =>
  parent.pipe(
    Context.add(Metric.MetricRegistry, metrics),
    Context.add(Random.Random, randomFor(plan.seed ?? 1, purpose)),
    Context.add(References.MinimumLogLevel, plan.logs === true ? "Info" : "None")
  )

const build = (layer: Plan["layer"], services: Services, scope: Scope.Scope): Effect.Effect<Services, unknown> =>
  layer === undefined ? Effect.succeed(services) : Layer.buildWithScope(layer, scope).pipe(
    Effect.provideContext(services),
    Effect.map((built) => Context.merge(services, built))
  )

const setUp = Effect.fnUntraced(function*(scenario: unknown, run: Run, scope: Scope.Scope) {
  const given = Effect.isEffect(scenario)
    ? yield* Scope.provide(scenario as Effect.Effect<unknown, unknown, Scope.Scope>, scope)
    : scenario
  const plan = yield* check("simulation", Plan, given)
  run.seed = plan.seed ?? 1
  const root = isolate(yield* Effect.context<never>(), plan, "shared", yield* Metric.MetricRegistry)
  const shared = yield* build(plan.shared, root, scope)
  const instances: Array<Services> = []
  for (let index = 0; index < (plan.instances ?? 1); index++) {
    instances.push(yield* build(plan.layer, isolate(shared, plan, `instance/${index}`, new Map()), scope))
  }
  return { plan, shared, instances }
})

const drive = Effect.fnUntraced(function*(plan: Plan, run: Run, shared: Services, instances: Array<Services>) {
  const { timeline } = run
  const { duration, onProgress = printProgress, script, settle = 60_000 } = plan
  const recording = new Recording(duration, sliceOf(plan))
  const traffic = new Traffic(run, recording, instances)
  // A layer may bring a registry of its own, which the instances then share.
  const processes = new Map([shared, ...instances].map((one) => [Context.get(one, Metric.MetricRegistry), one]))
  const statuses = Effect.forEach([...processes.values()], (one) => Effect.provideContext(Status.snapshot, one))
  const registries = [...processes.values()].map(registryOf)
  let reportedAt = performance.now()
  timeline.onPause = () => {
    if (performance.now() - reportedAt < PROGRESS_EVERY) return
    reportedAt = performance.now()
    onProgress({ elapsed: Math.min(run.elapsed, duration), duration, requests: traffic.arrived })
  }

  run.start(recording)
  for (const registry of registries) registry.beforeRemove = (group, source) => run.readClosingPolicy(group, source)
  const scripts = script === undefined ? [] : instances.map((services) => Effect.runForkWith(services)(script))
  for (const fiber of scripts) {
    fiber.addObserver((exit) => {
      if (Exit.isFailure(exit) && !Cause.hasInterruptsOnly(exit.cause)) timeline.fail(Cause.squash(exit.cause))
    })
  }
  yield* Effect.addFinalizer(() =>
    Effect.sync(() => {
      run.stop()
      for (const registry of registries) registry.beforeRemove = undefined
      traffic.stop()
      for (const fiber of scripts) fiber.interruptUnsafe()
    })
  )
  for (const [name, workload] of Object.entries(plan.workloads)) traffic.start(name, workload)

  for (let index = 0; index < recording.slices; index++) {
    // Just short of the boundary, since what happens on it belongs to the next slice.
    yield* timeline.sleepUntil(run.nanosAt(recording.startOf(index + 1)) - 1)
    recording.read(index, registries)
    for (const [name, gauge] of Object.entries(plan.gauges ?? {})) {
      for (const one of instances) recording.gauges.of(name)[index] += yield* readGauge(name, gauge, one)
    }
    if (index + 1 < recording.slices) run.openSlice(index + 1)
  }

  let leaks: Array<string>
  for (let waited = 0;; waited = Math.min(settle, waited * 1.5 + 10)) {
    yield* timeline.sleepUntil(run.nanosAt(duration + waited) + 1)
    leaks = leaksOf(run, traffic, yield* statuses)
    if (leaks.length === 0 || waited === settle) break
  }
  recording.read(recording.slices - 1, registries)
  return { recording, leaks }
}, Effect.scoped)

/** A gauge that waited would hold up the slices after it. */
const readGauge = (name: string, gauge: Effect.Effect<number, unknown>, services: Services): Effect.Effect<number> =>
  Effect.suspend(() => {
    const exit = Effect.runForkWith(services)(gauge).pollUnsafe()
    if (exit?._tag === "Failure") return Effect.orDie(exit)
    return typeof exit?.value === "number"
      ? Effect.succeed(exit.value)
      : Effect.die(new SimulationError(`The gauge "${name}" has to give a number without waiting.`))
  })

/** Builds the scenario, runs it and closes it, all on a timeline of its own. */
export const simulate = (scenario: unknown): Effect.Effect<Result, unknown> =>
  Effect.suspend(() => {
    const timeline = new Timeline()
    const run = new Run(timeline)
    const scope = Scope.makeUnsafe()
    const close = Effect.flatMap(
      Effect.forkDetach(Scope.close(scope, Exit.void)),
      (closing) => Effect.timeoutOption(Fiber.join(closing), LAYER_TIMEOUT)
    )
    const main = Effect.gen(function*() {
      const stalled = timeline.at(toNanos(LAYER_TIMEOUT), () => {
        throw new SimulationError(
          `The layers were not built after 10 simulated minutes. Do they wait for something real? ${ADVICE}`
        )
      })
      const { instances, plan, shared } = yield* setUp(scenario, run, scope)
      timeline.cancel(stalled)
      const { leaks, recording } = yield* drive(plan, run, shared, instances)
      if ((yield* close)._tag === "None") leaks.push("the layers had not closed after 10 simulated minutes")
      return new Result(recording, leaks, instances.length)
    })
    return timeline.run(main.pipe(
      Effect.onError(() => close),
      Effect.provideService(CurrentRun, run),
      Effect.provideService(Metric.MetricRegistry, new Map()),
      Effect.provideService(Random.Random, randomFor(0, "scenario")),
      Effect.provideService(References.MinimumLogLevel, "None")
    ))
  })
