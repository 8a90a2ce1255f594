import * as Cause from "effect/Cause"
import * as Channel from "effect/Channel"
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Pull from "effect/Pull"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { type AnyFiber, nowOn } from "../runtime/clock.ts"
import { type AnyEffect, type AnyExit, currentFiber, isolated } from "../runtime/fibers.ts"
import { Call } from "./Call.ts"
import { type Frame, frameOf } from "./Frame.ts"
import { type OpenStream, Reading } from "./readers.ts"

export type AnyStream = Stream.Stream<unknown, unknown, unknown>

/** What the source succeeds with. Any other success is a fallback's answer. */
const END = Symbol("end of the Stream")

/** One run of the source. Retries and hedges make several, and the first to give an element is the only one read. */
interface Run {
  /** The frames of the policies around it, innermost first. */
  readonly frames: Array<Frame>
  readonly fiber: AnyFiber
  /** Pulls one chunk and hands it over. The source is resumed with this, which takes fewer steps than a loop. */
  next: AnyEffect
  exit: AnyExit | undefined
}

/**
 * Gives a policy for Effects its form for Streams. The whole source is read as one Effect under the policy, in a fiber
 * of its own, which hands each chunk to the reader and stands still until the reader asks for more.
 */
class Relay implements OpenStream {
  private idleFrom = Infinity
  private isWatched = false
  private readonly work: AnyEffect
  private call: Call | undefined = undefined
  private chosen: Run | undefined = undefined
  /** A chunk that came while no pull was waiting, as after one was interrupted. */
  private chunk: AnyEffect | undefined = undefined
  /** What every pull gets once the source has ended. */
  private last: AnyEffect | undefined = undefined
  /** Resumes the pull that is waiting. */
  private reader: ((result: AnyEffect) => void) | undefined = undefined
  /** Resumes the source while it waits for demand, with what it is to do next. */
  private source: ((next: AnyEffect) => void) | undefined = undefined
  /** The open Streams of the fiber that pulled last, which deadlock detection reads. */
  private readersStreams: Set<OpenStream> | undefined = undefined
  /** That fiber and its context then. While both stay the same, so do its open Streams. */
  private readersFiber: AnyFiber | undefined = undefined
  private readersContext: Context.Context<never> | undefined = undefined

  constructor(policy: (work: AnyEffect) => AnyEffect, stream: AnyStream) {
    this.work = policy(Effect.withFiber((fiber) => this.read(stream, fiber)))
  }

  get frames(): ReadonlyArray<Frame> {
    return this.chosen?.frames ?? []
  }

  get sourceFiber(): AnyFiber | undefined {
    return this.chosen?.fiber
  }

  get idleSince(): number {
    return this.idleFrom
  }

  watch(): void {
    this.isWatched = true
  }

  readonly pull: AnyEffect = Effect.callback<unknown, unknown, unknown>((resume) => {
    const ready = this.chunk ?? this.last
    this.chunk = undefined
    if (ready !== undefined) return resume(ready)
    const fiber = currentFiber()
    if (fiber !== this.readersFiber || fiber.context !== this.readersContext) this.readBy(fiber)
    this.reader = resume
    if (this.call === undefined) this.start(fiber)
    else this.wakeSource(true)
    return this.cancelPull
  })

  private readonly cancelPull: Effect.Effect<void> = Effect.sync(() => this.reader = undefined)

  /** A reader that has had enough lets the source end as a success. One that failed or left interrupts it. */
  close(exit: AnyExit): Effect.Effect<unknown> {
    const { call } = this
    if (call === undefined || this.last !== undefined) return Effect.void
    if (this.source !== undefined && (Exit.isSuccess(exit) || Pull.isDoneCause(exit.cause))) this.wakeSource(false)
    else call.interrupt()
    this.readersStreams?.delete(this)
    const ended = Effect.exit(call.result() as Effect.Effect<unknown>)
    // A reader that is interrupted meanwhile passes that on, or a source that hangs in its clean-up would keep it.
    return Effect.exit(Effect.interruptible(ended)).pipe(
      Effect.andThen(Effect.suspend(() => (call.interrupt(), ended))),
      Effect.flatMap((exit) => {
        // Nobody else would see the defect of a finalizer in the source.
        const defects = Exit.isFailure(exit) ? exit.cause.reasons.filter(Cause.isDieReason) : []
        return defects.length === 0 ? Effect.void : Effect.failCause(Cause.fromReasons<never>(defects))
      })
    )
  }

  private readBy(fiber: AnyFiber): void {
    const streams = Reading.by(fiber)
    this.readersFiber = fiber
    this.readersContext = fiber.context
    if (streams === this.readersStreams) return
    this.readersStreams?.delete(this)
    this.readersStreams = streams.add(this)
  }

  private start(fiber: AnyFiber): void {
    const call = this.call = new Call(frameOf(fiber), fiber)
    call.listen((exit) => this.ended(exit))
    call.start(this.work, 0)
  }

  private read(stream: AnyStream, fiber: AnyFiber): AnyEffect {
    // A user's own policy may retry after an element has gone out. Reading again would give that element twice.
    if (this.chosen !== undefined) return this.chosen.exit ?? Effect.interrupt
    const run: Run = { frames: [], fiber, next: Effect.void, exit: undefined }
    for (let frame = frameOf(fiber); frame !== undefined && frame !== this.call; frame = frame.parent) {
      run.frames.push(frame)
    }
    const emit = (chunk: unknown) => this.emit(run, chunk)
    const all = Effect.scopedWith((scope) =>
      Pull.catchDone(
        Effect.flatMap(Channel.toPullScoped(stream.channel, scope), (pull) => run.next = Effect.flatMap(pull, emit)),
        Effect.succeed
      )
    )
    return Effect.onExitPrimitive(Effect.as(all, END), (exit) => void (run.exit = exit))
  }

  private emit(run: Run, chunk: unknown): AnyEffect {
    return Effect.callback<unknown, unknown, unknown>((resume) => {
      const isFirst = this.chosen === undefined
      if ((this.chosen ??= run) !== run) return resume(Effect.interrupt)
      this.idleFrom = this.isWatched ? nowOn(this.call!.clock) : -Infinity
      this.source = resume
      if (isFirst) (run.frames[0] ?? this.call).attempt?.markEffect()
      for (const frame of run.frames) frame.onElement(isFirst)
      this.deliver(Effect.succeed(chunk))
    })
  }

  private wakeSource(goOn: boolean): void {
    const { source } = this
    if (source === undefined) return
    this.source = undefined
    this.idleFrom = Infinity
    for (const frame of this.chosen!.frames) frame.onDemand()
    source(goOn ? this.chosen!.next : Effect.void)
  }

  private deliver(chunk: AnyEffect): void {
    const { reader } = this
    this.reader = undefined
    if (reader === undefined) this.chunk = chunk
    else isolated(reader, chunk)
  }

  private ended(exit: AnyExit): void {
    this.readersStreams?.delete(this)
    this.last = Exit.isSuccess(exit) ? Cause.done() : exit
    if (Exit.isSuccess(exit) && exit.value !== END) this.answer(exit.value)
    else if (this.reader !== undefined) this.deliver(this.last)
  }

  /** A fallback's answer is the last element, after any chunk that has yet to be read. */
  private answer(value: unknown): void {
    const unread = this.chunk ?? Effect.succeed([])
    this.deliver(Effect.map(unread, (chunk) => [...chunk as Array<unknown>, value]))
  }
}

export const streamUnder = (policy: (work: AnyEffect) => AnyEffect, stream: AnyStream): AnyStream =>
  Stream.fromChannel(Channel.fromTransform((_, scope) =>
    Effect.suspend(() => {
      const relay = new Relay(policy, stream)
      return Effect.as(
        Scope.addFinalizerExit(scope, (exit) => relay.close(exit)),
        relay.pull as Effect.Effect<readonly [unknown]>
      )
    })
  ))
