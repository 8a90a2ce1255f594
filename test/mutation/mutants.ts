/** A fault to put into `src`: its name, the file, the text to replace and what to put there. */
export type Mutant = readonly [name: string, file: string, from: string, to: string]

export const mutants: ReadonlyArray<Mutant> = [
  [
    "skip the release of a granted caller that left",
    "internal/admission/Gate.ts",
    `=== "granted") permit.release()`,
    `=== "granted") return`
  ],
  [
    "never return permits to the Semaphore",
    "internal/admission/Capacity.ts",
    "runNow(this.semaphore.release(this.inHand - 1))",
    ""
  ],
  ["release early, while a promise runs", "Work.ts", "new Hold(frame)", "new Hold(undefined)"],
  [
    "release early, when the timeout abandons",
    "internal/kernel/Call.ts",
    "new Hold(this.holder)",
    "new Hold(undefined)"
  ],
  ["leave without waiting for interrupted work", "internal/kernel/Call.ts", "this.limit?.abandon !== true", "false"],
  ["let a hold pass a Dependency", "internal/kernel/Frame.ts", "frame.holder = undefined", ""],
  [
    "hold a frame that has ended",
    "internal/kernel/Hold.ts",
    "this.innermost = liveHolder(frame)",
    "this.innermost = frame"
  ],
  [
    "queue one caller too many",
    "internal/admission/Fifo.ts",
    "length < this.gate.queueSize",
    "length <= this.gate.queueSize"
  ],
  ["refuse the rollback of a timeout", "internal/kernel/Call.ts", "this.unwinding = true", "this.unwinding = false"],
  ["never sweep the queue", "internal/admission/Line.ts", "Queue.sizeUnsafe(rest) >= 2 * this.length", "false"],
  ["never yield while waking", "internal/admission/Waker.ts", "const STREAK = 256", "const STREAK = Infinity"],
  ["start a waiter after the drain has ended", "internal/admission/Gate.ts", "this.halted || isOverdue", "isOverdue"],
  ["keep the timer of a waiter that was granted", "internal/admission/Gate.ts", "permit.timer?.cancel()", ""],
  ["miss a deadlock", "internal/admission/Fifo.ts", "holders.length < this", "holders.length <= this"],
  ["refuse a wait that can end", "internal/admission/deadlock.ts", "if (passes(waiter)) return undefined", ""],
  ["lend reserved permits", "internal/admission/sharing/Partitions.ts", "this.pool -= partition.reserved", ""],
  ["starve a heavy call", "internal/admission/sharing/Waiters.ts", "mayBorrow = false", "mayBorrow = true"],
  ["keep idle keys", "internal/admission/sharing/Keys.ts", "delete this.live[key.id]", "return"],
  ["trip only above the rate", "internal/policies/breaker/Circuit.ts", ">= this.failureRate", "> this.failureRate"],
  [
    "count a call from an earlier state",
    "internal/policies/breaker/Circuit.ts",
    "ticket.period !== this.ticket.period",
    "false"
  ],
  ["admit one probe too many", "internal/policies/breaker/Circuit.ts", "calls >= this.probes", "calls > this.probes"],
  ["count waiting as slowness", "internal/kernel/Frame.ts", " - frame.waited", ""],
  ["retry a timeout that is not idempotent", "internal/policies/retry/Retrier.ts", "&& !idempotent &&", "&& false &&"],
  ["overspend the budget", "internal/kernel/Budget.ts", "totals[EXTRAS] + 1 >", "totals[EXTRAS] >"],
  ["let a hedge queue", "internal/policies/hedge/Race.ts", "attempt.impatient ||= this.attempts.length > 0", ""],
  ["fire timers out of order", "internal/runtime/Timers.ts", "previous.at > timer.at", "false"]
]
