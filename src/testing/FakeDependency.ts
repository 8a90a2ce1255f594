/**
 * A stand-in for a dependency, which counts the calls that are really running.
 *
 * @module
 */
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Work from "../Work.ts"

/** How a fake call fails. */
export class FakeError extends Data.TaggedError("FakeError")<{ readonly message: string }> {}

/** The options of `make`. */
export interface Options {
  /** A call goes on after its caller is interrupted, like a promise that ignores its signal. Default: `false`. */
  readonly ignoresCancellation?: boolean | undefined
}

/** A call hangs until the test finishes or fails it. Each control returns once the callers have had their turn. */
export interface FakeDependency {
  readonly call: Effect.Effect<void, FakeError>
  /** Ends the oldest running call. */
  readonly finish: Effect.Effect<void>
  readonly fail: Effect.Effect<void>
  /** Ends the calls that are running now. */
  readonly finishAll: Effect.Effect<void>
  readonly failAll: Effect.Effect<void>
  readonly started: Effect.Effect<number>
  readonly running: Effect.Effect<number>
  /** The most calls that ever ran at once. */
  readonly peak: Effect.Effect<number>
}

/** Makes a fake dependency. */
export const make = (options: Options = {}): Effect.Effect<FakeDependency> =>
  Effect.sync(() => {
    type Ending = Exit.Exit<void, FakeError>
    const running = new Set<(ending: Ending) => void>()
    let started = 0
    let peak = 0
    const begin = (end: (ending: Ending) => void): void => {
      started++
      peak = Math.max(peak, running.add(end).size)
    }
    const endOldest = (count: number, ending: () => Ending) =>
      Effect.suspend(() => {
        for (const end of [...running].slice(0, count)) if (running.delete(end)) end(ending())
        return Effect.yieldNow
      })
    const failure = () => Exit.fail(new FakeError({ message: "The fake dependency failed" }))
    return {
      call: options.ignoresCancellation === true
        ? Effect.flatten(Work.promise(() => new Promise<Ending>(begin)))
        : Effect.callback((resume) => {
          begin(resume)
          return Effect.sync(() => running.delete(resume))
        }),
      finish: endOldest(1, () => Exit.void),
      fail: endOldest(1, failure),
      finishAll: endOldest(Infinity, () => Exit.void),
      failAll: endOldest(Infinity, failure),
      started: Effect.sync(() => started),
      running: Effect.sync(() => running.size),
      peak: Effect.sync(() => peak)
    }
  })
