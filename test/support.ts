import { Cause, Effect, Exit, Fiber, Logger, Metric, Stream } from "effect"
import { Rejection, Status } from "effect-bulkhead"
import { setFlagsFromString } from "node:v8"
import { runInNewContext } from "node:vm"

/** Forks the effect and runs it up to its first wait. */
export const start = <A, E, R>(effect: Effect.Effect<A, E, R>) => Effect.forkChild(effect, { startImmediately: true })

export const startMany = <A, E, R>(count: number, effect: Effect.Effect<A, E, R>) =>
  Effect.replicateEffect(start(effect), count)

/** "ok", a rejection's reason, an error's tag, "interrupted" or "died". */
export const describeExit = (exit: Exit.Exit<unknown, any>): string => {
  if (Exit.isSuccess(exit)) return "ok"
  if (Cause.hasDies(exit.cause)) return "died"
  const error = exit.cause.reasons.find(Cause.isFailReason)?.error
  return error === undefined ? "interrupted" : Rejection.isRejection(error) ? error.reason._tag : error._tag ?? error
}

export const stateOf = (fiber: Fiber.Fiber<unknown, unknown>): string => {
  const exit = fiber.pollUnsafe()
  return exit === undefined ? "pending" : describeExit(exit)
}

export const resultOf = <A, E, R>(effect: Effect.Effect<A, E, R>) => Effect.map(Effect.exit(effect), describeExit)

/** The message of the defect that the effect dies with. */
export const defectOf = <A, E, R>(effect: Effect.Effect<A, E, R>) =>
  Effect.map(
    Effect.exit(effect),
    (exit) =>
      Exit.isFailure(exit) && Cause.hasDies(exit.cause)
        ? (Cause.squash(exit.cause) as Error).message
        : `no defect: ${describeExit(exit)}`
  )

/** Runs a test with its own metrics, status and events, and gives it the log lines and events so far. */
export const observed = <A, E, R>(
  test: (seen: { logs: Array<string>; events: Effect.Effect<Array<Status.Event>> }) => Effect.Effect<A, E, R>
) =>
  Effect.suspend(() => {
    const logs: Array<string> = []
    const events: Array<Status.Event> = []
    const logger = Logger.make(({ logLevel, message }) => logs.push(`${logLevel} ${[message].flat().join(" ")}`))
    return start(Stream.runForEach(Status.events, (event) => Effect.sync(() => events.push(event)))).pipe(
      Effect.andThen(test({ logs, events: Effect.as(Effect.repeat(Effect.yieldNow, { times: 3 }), events) })),
      Effect.provideService(Metric.MetricRegistry, new Map()),
      Effect.provide(Logger.layer([logger]))
    )
  })

/** Bytes in use after a full collection. */
export const heapUsed = (): number => {
  setFlagsFromString("--expose-gc")
  runInNewContext("gc")()
  return process.memoryUsage().heapUsed
}
