/** A fault to put into `src`: its name, the file, the text to replace and what to put there. */
export type Mutant = readonly [name: string, file: string, from: string, to: string]

export const mutants: ReadonlyArray<Mutant> = [
  [
    "skip the release of a granted caller that left",
    "internal/gate/Gate.ts",
    `=== "granted") permit.release()`,
    `=== "granted") return`
  ],
  [
    "never return permits to the Semaphore",
    "internal/gate/Capacity.ts",
    "runNow(this.semaphore.release(this.inHand - 1))",
    ""
  ],
  ["release early, while a promise runs", "Work.ts", "new Hold(frame)", "new Hold(undefined)"],
  [
    "release early, when the timeout abandons",
    "internal/permit/Call.ts",
    "new Hold(this.holder)",
    "new Hold(undefined)"
  ],
  ["leave without waiting for interrupted work", "internal/permit/Call.ts", "this.limit?.abandon !== true", "false"],
  ["let a hold pass a Dependency", "internal/permit/Frame.ts", "frame.holder = undefined", ""],
  [
    "hold a frame that has ended",
    "internal/permit/Hold.ts",
    "this.innermost = liveHolder(frame)",
    "this.innermost = frame"
  ],
  [
    "queue one caller too many",
    "internal/gate/Fifo.ts",
    "length < this.gate.queueSize",
    "length <= this.gate.queueSize"
  ],
  ["refuse the rollback of a timeout", "internal/permit/Call.ts", "this.unwinding = true", "this.unwinding = false"],
  ["never sweep the queue", "internal/gate/Line.ts", "Queue.sizeUnsafe(rest) >= 2 * this.length", "false"],
  ["never yield while waking", "internal/gate/Waker.ts", "const STREAK = 256", "const STREAK = Infinity"],
  ["start a waiter after the drain has ended", "internal/gate/Gate.ts", "this.halted || isOverdue", "isOverdue"],
  ["keep the timer of a waiter that was granted", "internal/gate/Gate.ts", "permit.timer?.cancel()", ""],
  ["miss a deadlock", "internal/gate/Fifo.ts", "holders.length < this", "holders.length <= this"],
  ["refuse a wait that can end", "internal/gate/deadlock.ts", "if (passes(waiter)) return undefined", ""],
  ["lend reserved permits", "internal/sharing/Partitions.ts", "this.pool -= partition.reserved", ""],
  ["starve a heavy call", "internal/sharing/Waiters.ts", "mayBorrow = false", "mayBorrow = true"],
  ["keep idle keys", "internal/sharing/Keys.ts", "delete this.live[key.id]", "return"],
  ["trip only above the rate", "internal/breaker/Circuit.ts", ">= this.failureRate", "> this.failureRate"],
  [
    "count a call from an earlier state",
    "internal/breaker/Circuit.ts",
    "ticket.period !== this.ticket.period",
    "false"
  ],
  ["admit one probe too many", "internal/breaker/Circuit.ts", "calls >= this.probes", "calls > this.probes"],
  ["count waiting as slowness", "internal/permit/Frame.ts", " - frame.waited", ""],
  ["retry a timeout that is not idempotent", "internal/retry/Retrier.ts", "&& !idempotent &&", "&& false &&"],
  ["overspend the budget", "internal/retry/Budget.ts", "totals[EXTRAS] + 1 >", "totals[EXTRAS] >"],
  ["let a hedge queue", "internal/hedge/Race.ts", "attempt.impatient ||= this.attempts.length > 0", ""],
  ["fire timers out of order", "internal/time/Timers.ts", "previous.at > timer.at", "false"]
]
