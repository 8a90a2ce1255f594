import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { AnyFiber } from "../../internal/runtime/clock.ts"
import { drawsFor } from "./options.ts"
import type { Workload } from "./Plan.ts"
import type { Recording } from "./record/Recording.ts"
import type { WorkloadRecorder } from "./record/WorkloadRecorder.ts"
import { CurrentRequest, type Run } from "./Run.ts"
import { SimulationError } from "./SimulationError.ts"

/** Each request in flight keeps its fibers, a few kilobytes. */
const MAX_IN_FLIGHT = 250_000

/** The arrival times of a workload before `end`, through all its changes. */
function* timesOf(name: string, workload: Workload, end: number, random: () => number): Generator<number, undefined> {
  const phases = [{ at: 0, arrivals: workload.arrivals }, ...workload.changes ?? []]
  for (const [index, { arrivals, at }] of phases.entries()) {
    const until = Math.min(end, phases[index + 1]?.at ?? end)
    let previous = 0
    for (const time of arrivals.times(random)) {
      if (!(time >= previous)) {
        throw new SimulationError(`The arrivals of "${name}" have to be in order, but ${time} follows ${previous}.`)
      }
      previous = time
      if (at + time >= until) break
      yield at + time
    }
  }
}

/** Starts each request at its time, and records how it ends. */
export class Traffic {
  arrived = 0
  readonly inFlight: Map<
    AnyFiber,
    { readonly name: string; readonly recorder: WorkloadRecorder; readonly at: number }
  > = new Map()
  private stopped = false
  private readonly run: Run
  private readonly recording: Recording
  private readonly instances: ReadonlyArray<Context.Context<never>>

  constructor(run: Run, recording: Recording, instances: ReadonlyArray<Context.Context<never>>) {
    this.run = run
    this.recording = recording
    this.instances = instances
  }

  start(name: string, workload: Workload): void {
    const { instances, recording, run } = this
    const { timeline } = run
    const { run: task } = workload
    const recorders = recording.workloads.of(name)
    const times = timesOf(name, workload, recording.duration, drawsFor(run.seed, `arrivals/${name}`))
    let count = 0
    const scheduleNext = (): void => {
      const time = times.next().value
      if (time !== undefined) timeline.at(run.nanosAt(time), arrive)
    }
    const arrive = (): void => {
      if (this.stopped) return
      const index = count++
      const instance = index % instances.length
      const { elapsed } = run
      const request = { name, at: timeline.now, recorder: recorders[recording.indexAt(elapsed)], reached: [] }
      request.recorder.arrived++
      this.arrived++
      const fiber = Effect.runForkWith(Context.add(instances[instance], CurrentRequest, request))(
        Effect.isEffect(task) ? task : Effect.suspend(() => task({ index, instance, at: elapsed }))
      )
      this.inFlight.set(fiber, request)
      fiber.addObserver((exit) => {
        if (!this.inFlight.delete(fiber)) return
        request.recorder.record(exit, (timeline.now - request.at) / 1e6)
        const ended = run.elapsed
        if (exit._tag === "Success" && ended < recording.duration) recorders[recording.indexAt(ended)].completed++
      })
      if (this.inFlight.size > MAX_IN_FLIGHT) {
        throw new SimulationError(
          `Over 250,000 requests are in flight after ${Math.round(elapsed / 1000)} simulated seconds: nothing bounds ` +
            "them. Shorten the run, or give the workloads the timeout that their real callers have."
        )
      }
      scheduleNext()
    }
    scheduleNext()
  }

  /** Records the requests that are still running as unfinished, and interrupts them. */
  stop(): void {
    this.stopped = true
    const unfinished = [...this.inFlight]
    this.inFlight.clear()
    for (const [fiber, { at, recorder }] of unfinished) {
      recorder.record(undefined, (this.run.timeline.now - at) / 1e6)
      fiber.interruptUnsafe()
    }
  }
}
