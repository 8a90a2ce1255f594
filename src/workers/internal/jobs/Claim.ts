import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import * as Option from "effect/Option"
import { isManual } from "../../../internal/runtime/clock.ts"
import { type JobPermit, type Limiter, tryPermit } from "./permit.ts"
import type { Solo } from "./Solo.ts"

/** How long a permit waits for the store to answer, before the queue is taken to be empty. */
const IDLE_MILLIS = 100

/** Before a job runs alone, the store's other queues get at least this long to hand back the jobs that they hold. */
const HAND_BACK_MILLIS = 100

/** The pause when there is no permit, and after a job was put back. */
export const PAUSE_MILLIS = 250

/** The longest pause while another queue's job runs alone. A job claimed meanwhile may lose an attempt, but none starves. */
const MAX_TURN_PAUSE_MILLIS = 5000

/**
 * The longest that a queue stands still before a job runs alone, and again while it does. With no limit, a job that
 * waits for another job of its queue would wait for ever.
 */
const MAX_STANDSTILL_MILLIS = 300_000

/** What the claims of one consumer share. */
export interface Claims {
  readonly bulkhead: Limiter
  readonly solo: Solo
  readonly fibers: Map<Claim, Fiber.Fiber<void>>
  /** Opens when a job ends, which is the usual way for a permit to come free. */
  readonly freed: Latch.Latch
  readonly draining: Latch.Latch
  /** How many are in `wait`. */
  waiting: number
  /** What the consumer is to wait for before its next claim. */
  pause: Effect.Effect<unknown> | undefined
}

/**
 * One request to the store for a job, and the permit for that job. A `PersistedQueue` cannot say that it is empty, so a
 * claim that is not answered soon gives its permit back, and asks for another when its job comes.
 */
export class Claim {
  private readonly claims: Claims
  private readonly next = Latch.makeUnsafe()
  private permit: JobPermit | undefined = undefined
  private received = false
  private hasStarted = false
  private isAlone = false

  constructor(claims: Claims) {
    this.claims = claims
  }

  /** Whether the store has answered. From then on the claim is never interrupted. */
  get hasJob(): boolean {
    return this.received
  }

  /** Returns when the consumer may claim another job. */
  get awaitNext(): Effect.Effect<void> {
    return this.next.await
  }

  begin(permit: JobPermit): Effect.Effect<unknown> {
    this.permit = permit
    // Nobody moves a test clock for an idle queue, and the stores that follow one answer at once.
    const idle = Effect.clockWith((clock) => isManual(clock) ? Effect.void : Effect.sleep(IDLE_MILLIS))
    return Effect.forkChild(Effect.flatMap(idle, () => this.hasStarted ? Effect.void : this.releasePermit()))
  }

  onJob(): void {
    this.received = true
    this.claims.solo.holding.add(this)
  }

  /** The permit to run the job under, if there is one free. A job is never held while it waits for a permit. */
  start(): Effect.Effect<JobPermit | undefined> {
    return Effect.gen({ self: this }, function*() {
      const { bulkhead, draining, solo } = this.claims
      this.hasStarted = true
      this.permit ??= yield* Effect.catchCause(tryPermit(bulkhead), () => Effect.undefined)
      if (this.permit === undefined || draining.isOpen()) return undefined
      solo.holding.delete(this)
      yield* this.isAlone ? Effect.forkChild(Effect.delay(this.next.open, MAX_STANDSTILL_MILLIS)) : this.next.open
      return this.permit
    })
  }

  /** Waits for the queue's other jobs to end, and keeps new ones from starting. False if another job has the turn. */
  becomeAlone(): Effect.Effect<boolean> {
    return Effect.gen({ self: this }, function*() {
      const { draining, fibers, solo } = this.claims
      if (!solo.tryTake()) {
        this.claims.pause = Effect.timeoutOption(solo.free.await, MAX_TURN_PAUSE_MILLIS)
        return false
      }
      this.isAlone = true
      yield* this.releasePermit()
      const others = Fiber.awaitAll([...fibers].filter(([claim]) => claim !== this).map(([, fiber]) => fiber))
      const handedBack = Effect.repeat(Effect.sleep(HAND_BACK_MILLIS), { until: () => solo.holding.size === 1 })
      const quiet = Effect.andThen(others, handedBack)
      yield* Effect.timeoutOption(Effect.race(quiet, draining.await), MAX_STANDSTILL_MILLIS)
      return true
    })
  }

  /** Holds the job with no permit. A drain cuts the wait short, and so does a job that may kill the process. */
  wait(millis: number): Effect.Effect<void> {
    return Effect.gen({ self: this }, function*() {
      const { claims } = this
      yield* this.releasePermit()
      claims.waiting++
      claims.freed.openUnsafe()
      this.next.openUnsafe()
      const cutShort = yield* Effect.timeoutOption(Effect.race(claims.draining.await, claims.solo.taken.await), millis)
      claims.waiting--
      if (Option.isSome(cutShort)) this.slowDown()
    })
  }

  /** Gives up the permit and lets the consumer go on, while the job is held. */
  standAside(): Effect.Effect<unknown> {
    return Effect.andThen(this.releasePermit(), this.next.open)
  }

  /** Has the consumer pause before its next claim. */
  slowDown(): void {
    this.claims.pause ??= Effect.sleep(PAUSE_MILLIS)
  }

  /** Interrupts the job if it is running. */
  releasePermit(): Effect.Effect<void> {
    const { permit } = this
    this.permit = undefined
    return permit?.release ?? Effect.void
  }

  end(): void {
    const { fibers, freed, solo } = this.claims
    fibers.delete(this)
    solo.holding.delete(this)
    if (this.isAlone) solo.release()
    if (this.hasJob) freed.openUnsafe()
    this.next.openUnsafe()
  }
}
