/**
 * A stand-in for a dependency, which counts the calls that are really running. They end when the test says so, or as a
 * model says.
 *
 * @module
 */
import * as Clock from "effect/Clock"
import type * as Context from "effect/Context"
import * as Data from "effect/Data"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import { check } from "../internal/options/check.ts"
import * as Work from "../Work.ts"
import * as internal from "./internal/Fake.ts"
import type * as Latency from "./Latency.ts"

/** How a fake call fails. */
export class FakeError extends Data.TaggedError("FakeError")<{ readonly message: string }> {}

/** How a call behaves, which is decided as it starts. With no `latency` or `failureRate`, it hangs. */
export interface Model {
  readonly latency?: Latency.Input | undefined
  /** Past this many calls in flight, a new call's latency is multiplied by calls in flight / capacity. */
  readonly capacity?: number | undefined
  /** The share of calls that end in a `FakeError`, from 0 to 1. */
  readonly failureRate?: number | undefined
  /** A call goes on after its caller is interrupted, like a promise that ignores its signal. Default: `false`. */
  readonly ignoresCancellation?: boolean | undefined
}

/** The options of `make`. */
export interface Options extends Model {
  /** Its name in a simulation's result. There, fakes of one name are one provider, with one count of calls in flight. */
  readonly name?: string | undefined
  /** Each replaces the fields that it has. `at` counts from the start of the simulation, or else from `make`. */
  readonly changes?: ReadonlyArray<Model & { readonly at: Duration.Input }> | undefined
  /** Default: 1. A simulation uses its own seed instead. */
  readonly seed?: number | string | undefined
}

/** `finish`, `fail` and their `All` forms yield once, so that the callers can react before the test goes on. */
export interface FakeDependency {
  readonly call: Effect.Effect<void, FakeError>
  /** The same call, for faking a client that returns promises. */
  readonly promise: (signal?: AbortSignal) => Promise<void>
  /** Ends the oldest running call. */
  readonly finish: Effect.Effect<void>
  readonly fail: Effect.Effect<void>
  /** Ends the calls that are running now. */
  readonly finishAll: Effect.Effect<void>
  readonly failAll: Effect.Effect<void>
  /** Changes the model for the calls that start from now on. `{ latency: "Infinity" }` makes them hang. */
  readonly set: (model: Model) => Effect.Effect<void>
  readonly started: Effect.Effect<number>
  /** When the latest 1,000 calls started, in milliseconds on the same scale as `at`. */
  readonly starts: Effect.Effect<ReadonlyArray<number>>
  readonly running: Effect.Effect<number>
  /** The most calls that ever ran at once. */
  readonly peak: Effect.Effect<number>
}

const fromFake = (
  fake: internal.Fake,
  contextAtMake: Context.Context<never>,
  name: string | undefined
): FakeDependency => {
  let error: FakeError | undefined
  // One for all calls: capturing a stack would cost more than the rest of a simulated request.
  const failure = () =>
    error ??= new FakeError({ message: `The fake dependency ${name === undefined ? "" : `"${name}" `}failed` })
  const exitOf = (succeeded: boolean): Exit.Exit<void, FakeError> => succeeded ? Exit.void : Exit.fail(failure())
  const ignoresCancellation = (context: Context.Context<never>) =>
    fake.modelAt(fake.elapsed(context)).ignoresCancellation === true
  const endOldest = (count: number, succeeded: boolean) =>
    Effect.suspend(() => {
      for (const end of [...fake.running].slice(0, count)) end(succeeded)
      return Effect.yieldNow
    })
  return {
    call: Effect.withFiber(({ context }) =>
      ignoresCancellation(context)
        ? Effect.flatMap(Work.promise(() => new Promise<boolean>((done) => fake.begin(context, done))), exitOf)
        : Effect.callback((resume) => {
          const end = fake.begin(context, (succeeded) => resume(exitOf(succeeded)))
          return Effect.sync(() => end(undefined))
        })
    ),
    promise: (signal) =>
      new Promise((resolve, reject) => {
        // After an `await` there is no fiber to ask.
        const context = Fiber.getCurrent()?.context ?? contextAtMake
        if (ignoresCancellation(context)) signal = undefined
        signal?.throwIfAborted()
        const abort = (): void => {
          end(undefined)
          reject(signal!.reason)
        }
        const end = fake.begin(context, (succeeded) => {
          signal?.removeEventListener("abort", abort)
          if (succeeded) resolve()
          else reject(failure())
        })
        signal?.addEventListener("abort", abort, { once: true })
      }),
    finish: endOldest(1, true),
    fail: endOldest(1, false),
    finishAll: endOldest(Infinity, true),
    failAll: endOldest(Infinity, false),
    set: (model) =>
      Effect.flatMap(
        check("fake dependency", internal.Model, model, name),
        (change) => Effect.withFiberSucceed(({ context }) => fake.set(change, context))
      ),
    started: Effect.sync(() => fake.started),
    starts: Effect.sync(() => fake.starts),
    running: Effect.sync(() => fake.running.size),
    peak: Effect.sync(() => fake.peak)
  }
}

/**
 * Makes a fake dependency.
 *
 * @example
 * FakeDependency.make({ name: "delivery", latency: "50 millis", changes: [{ at: "10 seconds", latency: "8 seconds" }] })
 */
export const make = (options: Options = {}): Effect.Effect<FakeDependency> =>
  Effect.flatMap(
    check("fake dependency", internal.Settings, options),
    (settings) =>
      Effect.withFiberSucceed((fiber) =>
        fromFake(new internal.Fake(settings, fiber.getRef(Clock.Clock)), fiber.context, settings.name)
      )
  )
