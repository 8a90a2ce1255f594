export type Signal = NodeJS.Signals

/** A server that stops when the process is told to. */
export interface Participant {
  /** Resolves to whether it closed without an error. */
  readonly stop: (signal: Signal) => Promise<boolean>
  readonly deadlineMillis: number
  readonly onOverdue: () => void
  /** Whether it ends the process even if something else listens for the signal, as `runMain` does. */
  readonly ownsProcess: boolean
}

const SIGNALS: ReadonlyArray<Signal> = ["SIGTERM", "SIGINT"]

/** What `runMain` exits with after any signal. A supervisor reads it as a crash. */
const INTERRUPTED = 130

/** npm and tsx pass on a Ctrl-C that the terminal has already sent to every process, so one arrives as two. */
const ECHO_MILLIS = 1000

const participants = new Set<Participant>()
let signalledAt: number | undefined

const stopAll = async (signal: Signal): Promise<void> => {
  const all = [...participants]
  const mustExit = process.listenerCount(signal) === 1 || all.every(({ ownsProcess }) => ownsProcess)
  const slowest = all.reduce((a, b) => a.deadlineMillis >= b.deadlineMillis ? a : b)
  // On the system's clock and outside any fiber, since what hangs may be a finalizer that nothing can interrupt.
  const watchdog = setTimeout(() => {
    slowest.onOverdue()
    process.exit(1)
  }, Math.min(slowest.deadlineMillis, 2 ** 31 - 1))
  process.once("exit", (code) => {
    if (code === INTERRUPTED && participants.size === 0) process.exitCode = 0
  })
  const results = await Promise.all(all.map(({ stop }) => stop(signal)))
  if (mustExit) process.exit(results.every(Boolean) ? undefined : 1)
  watchdog.unref()
}

const onSignal = (signal: Signal): void => {
  if (signalledAt === undefined) {
    signalledAt = performance.now()
    void stopAll(signal)
  } else if (signal === "SIGINT" && performance.now() - signalledAt > ECHO_MILLIS) {
    process.exit(INTERRUPTED)
  }
}

/** Has `participant` stopped on SIGTERM or SIGINT. It calls the result once it has stopped, for whatever reason. */
export const stopOnSignal = (participant: Participant): () => void => {
  // First in line, so that the shutdown knows of the signal before `runMain` closes the layers.
  if (participants.size === 0) SIGNALS.forEach((signal) => process.prependListener(signal, onSignal))
  participants.add(participant)
  return () => {
    participants.delete(participant)
    // After a signal the listener stays, or a second one would kill the process during its last finalizers.
    if (participants.size > 0 || signalledAt !== undefined) return
    for (const signal of SIGNALS) process.off(signal, onSignal)
  }
}
