import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Option from "effect/Option"
import { clockOf, formatMillis, isManual } from "../../../internal/runtime/clock.ts"
import { safeCause } from "../../../internal/runtime/secrets.ts"
import type { Connections } from "./Connections.ts"
import { DEFAULT_DELAY, DEFAULT_DRAIN, type Settings } from "./options.ts"
import { type Signal, stopOnSignal } from "./signals.ts"

/** How long idle connections stay open after the last activity, for a request that is already on its way over one. */
const LINGER_MILLIS = 1000

/** Node writes the frame that ends an HTTP/2 stream in a later turn of the event loop, and it needs the connection. */
const lastFramesWritten = Effect.callback<void>((resume) => {
  setImmediate(() => setImmediate(() => resume(Effect.void)))
})

const untilQuiet = Effect.fnUntraced(function*(connections: Connections) {
  const { changed } = connections
  while (!connections.isEmpty) {
    changed.closeUnsafe()
    if (connections.isBusy) yield* changed.await
    else if (Option.isNone(yield* Effect.timeoutOption(changed.await, LINGER_MILLIS)) && !connections.isBusy) return
  }
})

const stopServing = Effect.fnUntraced(function*(connections: Connections, delay: number, drain: number) {
  connections.leave()
  if (delay > 0) yield* Effect.sleep(delay)
  connections.stopListening()
  if (drain > 0) yield* Effect.timeoutOption(untilQuiet(connections), drain)
  const wasBusy = connections.isBusy
  const broken = connections.cutOff()
  if (wasBusy) yield* lastFramesWritten
  if (broken === 0) return
  yield* Effect.logWarning(`Shutdown cut off ${broken} unfinished request(s) after a drain of ${formatMillis(drain)}.`)
})

/**
 * Makes the server ready, and returns the effect that stops it and then runs `close`. A signal starts the same
 * sequence. It runs once, in a fiber of its own, so that no interruption can cut it short.
 */
export const supervise = (
  connections: Connections,
  settings: Settings,
  app: { readonly close: Effect.Effect<void>; readonly ownsProcess: boolean }
): Effect.Effect<Effect.Effect<void>> =>
  Effect.withFiberSucceed((fiber) => {
    const run = Effect.runForkWith(fiber.context)
    // Nobody moves a test's clock while its scope closes.
    const drain = settings.drain ?? (isManual(clockOf(fiber)) ? 0 : DEFAULT_DRAIN)
    let stopping: Fiber.Fiber<void> | undefined

    const sequence = Effect.fnUntraced(function*(signal: Signal | undefined) {
      const delay = settings.delay ?? (signal === "SIGTERM" ? DEFAULT_DELAY : 0)
      if (signal !== undefined) {
        yield* Effect.log(`${signal}: no longer ready. The server stops listening in ${formatMillis(delay)}.`)
      }
      yield* stopServing(connections, delay, drain)
      yield* app.close
    }, Effect.ensuring(Effect.sync(() => (connections.release(), unsubscribe()))))
    const stop = (signal?: Signal) => stopping ??= run(sequence(signal))

    const overdue = `Shutdown has not ended after ${formatMillis(settings.deadline)}, so the process exits. ` +
      "Look for a finalizer that hangs, or a handler that cannot be interrupted."
    const unsubscribe = stopOnSignal({
      stop: (signal) =>
        Fiber.join(stop(signal)).pipe(
          Effect.tapCause((cause) => Effect.logError("Shutdown failed.", safeCause(cause))),
          Effect.runPromiseExitWith(fiber.context)
        ).then(Exit.isSuccess),
      deadlineMillis: settings.deadline,
      onOverdue: () => void run(Effect.logError(overdue)),
      ownsProcess: app.ownsProcess
    })
    connections.open()
    return Effect.suspend(() => Fiber.join(stop()))
  })
