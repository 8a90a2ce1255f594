import { Clock, Effect, Stream } from "effect"
import { finished } from "../errors/support.ts"
import { describeExit } from "../support.ts"

/** A number is an element, which takes that many milliseconds to come. Anything else is the error to end with. */
type Script = ReadonlyArray<unknown>

/** A source whose runs go as given, the last one over and over. `log` has how each run ended. */
export const source = (...runs: Array<Script>) => {
  const seen = { runs: 0, produced: 0, log: [] as Array<string> }
  const stream: Stream.Stream<number, unknown> = Stream.suspend(() =>
    Stream.fromIterable(runs[Math.min(++seen.runs, runs.length) - 1], { chunkSize: 1 }).pipe(
      Stream.mapEffect((step) =>
        typeof step === "number" ? Effect.delay(Effect.sync(() => (seen.produced++, step)), step) : Effect.fail(step)
      ),
      Stream.onExit((exit) => Effect.sync(() => seen.log.push(describeExit(exit))))
    )
  )
  return Object.assign(seen, { stream })
}

/** Reads a Stream to its end, spending `pause` on each element. Gives, for example, "10 20 ok at 30". */
export const read = <R>(stream: Stream.Stream<unknown, unknown, R>, pause = 0) =>
  finished(Effect.gen(function*() {
    const since = yield* Clock.currentTimeMillis
    const elements: Array<unknown> = []
    const exit = yield* Effect.exit(
      Stream.runForEach(stream, (element) => (elements.push(element), pause > 0 ? Effect.sleep(pause) : Effect.void))
    )
    return [...elements, describeExit(exit), "at", (yield* Clock.currentTimeMillis) - since].join(" ")
  }))
