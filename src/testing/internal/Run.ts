import * as Context from "effect/Context"
import type { Group } from "../../internal/extension/telemetry.ts"
import { drawsFor, tooLate } from "./options.ts"
import type { Load, Recording } from "./record/Recording.ts"
import type { WorkloadRecorder } from "./record/WorkloadRecorder.ts"
import { SimulationError } from "./SimulationError.ts"
import type { Timeline } from "./time/Timeline.ts"

/** One request of a workload, as the fake dependencies that it calls see it. */
export interface Request {
  readonly recorder: WorkloadRecorder
  readonly reached: Array<Provider>
}

export const CurrentRequest: Context.Reference<Request | undefined> = Context.Reference<Request | undefined>(
  "effect-bulkhead/testing/Request",
  { defaultValue: () => undefined }
)

export const CurrentRun: Context.Reference<Run | undefined> = Context.Reference<Run | undefined>(
  "effect-bulkhead/testing/Run",
  { defaultValue: () => undefined }
)

/** What the fakes of one name share in one run. Keeping it here lets a fake serve many runs, each from a clean start. */
export interface Provider {
  readonly name: string
  readonly random: () => number
  running: number
  /** Its load in each slice. Set once the scenario's time has started. */
  loads: Array<Load> | undefined
}

/** One run of a simulation, as seen from inside it. */
export class Run {
  readonly timeline: Timeline
  readonly providers: Map<unknown, Provider> = new Map()
  seed: number | string = 1
  private recording: Recording | undefined = undefined
  private origin = 0
  private stopped = false
  private unnamed = 0

  constructor(timeline: Timeline) {
    this.timeline = timeline
  }

  /** The layers are built, and the scenario's time starts. */
  start(recording: Recording): void {
    this.recording = recording
    this.origin = this.timeline.now
    this.openSlice(0)
  }

  /** What the closing layers do is not part of the result. */
  stop(): void {
    this.stopped = true
  }

  /** Milliseconds since the start. */
  get elapsed(): number {
    return this.recording === undefined ? 0 : (this.timeline.now - this.origin) / 1e6
  }

  /** The timeline's reading at `millis` after the start. */
  nanosAt(millis: number): number {
    return this.origin + Math.round(millis * 1e6)
  }

  provider(name: string | undefined, fake: object): Provider {
    let provider = this.providers.get(name ?? fake)
    if (provider === undefined) {
      const label = name ?? `unnamed ${++this.unnamed}`
      provider = { name: label, random: drawsFor(this.seed, `dependency/${label}`), running: 0, loads: undefined }
      this.providers.set(name ?? fake, provider)
    }
    return provider
  }

  /** Counts a call that has just joined `provider.running`. `lastChange` is the time of its fake's last change. */
  recordCall(provider: Provider, request: Request | undefined, lastChange: number): void {
    if (this.recording === undefined || this.stopped) return
    if (lastChange > this.recording.duration) {
      const issue = tooLate(lastChange, this.recording.duration)
      this.timeline.fail(new SimulationError(`The fake dependency "${provider.name}": changes.at: ${issue}.`))
    }
    this.loadOf(provider, this.recording.indexAt(this.elapsed)).calls++
    if (request === undefined) return
    request.recorder.calls++
    if (request.reached.includes(provider)) return
    request.reached.push(provider)
    request.recorder.firstCalls++
  }

  /** Calls that are still running count towards the new slice's peak. */
  openSlice(index: number): void {
    for (const provider of this.providers.values()) this.loadOf(provider, index)
  }

  /** The last reading of a policy whose Scope is closing. */
  readClosingPolicy(group: Group<unknown>, source: unknown): void {
    this.record((recording) => recording.readPolicy(recording.indexAt(this.elapsed), group, source))
  }

  private record<A>(write: (recording: Recording) => A): A {
    try {
      return write(this.recording!)
    } catch (error) {
      // If only the caller saw this error, it would count as one more failed request.
      this.timeline.fail(error)
      throw error
    }
  }

  private loadOf(provider: Provider, index: number): Load {
    provider.loads ??= this.record(({ dependencies }) => dependencies.of(provider.name))
    const load = provider.loads[index]
    load.peak = Math.max(load.peak, provider.running)
    return load
  }
}
