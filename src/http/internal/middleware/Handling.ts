import type { HttpServerResponse } from "effect/http/HttpServerResponse"
import { type AnyFiber, clockOf, nowOn } from "../../../internal/runtime/clock.ts"
import { type Timer, Timers } from "../../../internal/runtime/Timers.ts"
import type { Reply } from "./Reply.ts"

/** In milliseconds. */
export interface Limits {
  readonly sendTimeout: number
  readonly abandonAfter: number | undefined
}

const ABANDON_AFTER = 60_000

/** The handler of an event stream usually stops when its client goes, and never ends the response. */
const ABANDON_EVENTS_AFTER = 1000

const timers = new Timers<Handling>((handling) => handling.onSilence())

/**
 * A handler that the framework runs, seen through its response, which is all that can be seen of it.
 *
 *     running ── writes the head ──▶ sending ── ends or destroys the response ──▶ ended
 *
 * A client that hangs up ends nothing, unless a stream was piped to it or the handler falls silent.
 */
export class Handling {
  /** Called once, as soon as the response has a status or the handler has ended. */
  onAnswer: (() => void) | undefined = undefined
  /** Called once. */
  onEnd: (() => void) | undefined = undefined
  private readonly reply: Reply
  private readonly fiber: AnyFiber
  private readonly limits: Limits
  private ended = false
  private isPiped = false
  private isCutOff = false
  private isTakenOver = false
  private isEventStream = false
  private timer: Timer<Handling> | undefined = undefined

  constructor(reply: Reply, fiber: AnyFiber, limits: Limits) {
    this.reply = reply
    this.fiber = fiber
    this.limits = limits
    const { raw } = reply
    const after = (name: "writeHead" | "write" | "end" | "destroy", listener: (args: Array<unknown>) => void): void => {
      const method = raw[name]
      raw[name] = (...args) => {
        const result = method.apply(raw, args)
        listener(args)
        return result
      }
    }
    after("writeHead", (args) => this.wroteHead(args.at(-1)))
    after("write", () => this.watchSilence())
    after("end", () => this.isTakenOver || this.end())
    // A pipelined response has no socket yet, and is destroyed for its handler when the connection closes.
    after("destroy", () => (raw.socket === null && !this.isCutOff && reply.isSocketGone) || this.end())
    raw.on("pipe", () => {
      this.isPiped = true
      if (this.isCutOff) this.cutOff()
    })
  }

  get hasEnded(): boolean {
    return this.ended
  }

  onClose(): void {
    if (this.isCutOff) return
    this.cutOff()
    this.reply.whenGivenUp(() => this.end())
  }

  /** Answers for a handler that is out of time. */
  takeOver(answer: HttpServerResponse): void {
    this.isTakenOver = true
    this.reply.takeOver(answer, () => this.end())
    this.cutOff()
  }

  onSilence(): void {
    const { raw } = this.reply
    if (this.isCutOff) return this.end()
    if (!raw.writableNeedDrain) return
    this.cutOff()
    raw.req.socket?.destroy()
  }

  end(): void {
    if (this.ended) return
    this.ended = true
    this.timer?.cancel()
    this.answer()
    // Not at once: the permit would start the next handler in the middle of this one.
    if (this.onEnd !== undefined) queueMicrotask(this.onEnd)
  }

  /** Nothing more can reach the client. */
  private cutOff(): void {
    this.isCutOff = true
    // Node unpipes the stream, and nobody ends the response.
    if (this.isPiped) this.end()
    else this.watchSilence()
  }

  private wroteHead(headers: unknown): void {
    const given = typeof headers === "object" && headers !== null ? Object.values(headers) : []
    this.isEventStream = [this.reply.raw.getHeader("content-type"), ...given].some((value) =>
      typeof value === "string" && value.startsWith("text/event-stream")
    )
    this.answer()
  }

  private answer(): void {
    const { onAnswer } = this
    this.onAnswer = undefined
    onAnswer?.()
  }

  private watchSilence(): void {
    this.timer?.cancel()
    if (this.ended || !(this.isCutOff || this.reply.raw.writableNeedDrain)) return
    const { abandonAfter = this.isEventStream ? ABANDON_EVENTS_AFTER : ABANDON_AFTER, sendTimeout } = this.limits
    const clock = clockOf(this.fiber)
    this.timer = timers.set(this.fiber, clock, nowOn(clock) + (this.isCutOff ? abandonAfter : sendTimeout), this)
  }
}
