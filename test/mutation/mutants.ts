/** A fault to put into the source, and the tests that should catch it. */
export interface Mutant {
  readonly name: string
  readonly file: string
  /** Text that the file has exactly once. */
  readonly from: string
  readonly to: string
  /** Files or folders, the likeliest first. */
  readonly tests: ReadonlyArray<string>
}

/** A file is named from `src/internal`, and a test within `test`, both with no extension. */
type Row = readonly [name: string, file: string, from: string, to: string, tests?: string]

const caughtBy = (usual: string, rows: ReadonlyArray<Row>): Array<Mutant> =>
  rows.map(([name, file, from, to, tests = usual]) => ({
    name,
    file: `src/internal/${file}.ts`,
    from,
    to,
    tests: tests.split(" ").map((test) => test.endsWith("/") ? `test/${test}` : `test/${test}.test.ts`)
  }))

// dprint-ignore
export const mutants: ReadonlyArray<Mutant> = [
  // Permits and the queue
  ...caughtBy("Bulkhead admission/model", [
    ["remove the Semaphore", "admission/Capacity", "runNow(this.semaphore.takeIfAvailable(missing))", "true"],
    ["count permits in place of the Semaphore", "admission/Capacity",
      "runNow(this.semaphore.takeIfAvailable(missing))", "(permits <= this.free)", "admission/primitives"],
    ["never return permits to the Semaphore", "admission/Capacity",
      "this.semaphore.release(this.spare - keep)", "this.semaphore.release(0)"],
    ["never resize the Semaphore", "admission/Capacity", "runNow(this.semaphore.resize(limit))", ""],
    ["give the Queue no bound", "admission/Places",
      "dropping<true>(size))\n    while", "unbounded<true>())\n    while"],
    ["queue although the Queue said no", "admission/Places",
      "Queue.offerUnsafe(this.taken, true)", "Queue.offerUnsafe(this.taken, true) || this.size > 0", "admission/primitives"],
    ["queue one caller too many", "admission/Places",
      "(size))\n    while", "(size && size + 1))\n    while"],
    ["never free a place in the Queue", "admission/Places", "else Queue.takeUnsafe(this.taken)", ""],
    ["skip the release of a granted caller that left", "admission/Gate",
      `=== "granted") permit.release(undefined)`, `=== "granted") return`, "kernel/interruption Bulkhead admission/model"],
    ["never yield while waking", "admission/Waker", "const STREAK = 256", "const STREAK = Infinity", "Bulkhead"],
    ["keep the timer of a waiter that was granted", "admission/Waiting", "this.timer?.cancel()", ""]
  ]),
  // Deadlocks
  ...caughtBy("admission/deadlock", [
    ["miss a deadlock", "admission/Deadlocks", "holders.length < waiter.gate", "holders.length <= waiter.gate"],
    ["refuse a wait that can end", "admission/Deadlocks",
      "!waitsOf.get(holder)!.every(passes)", "true", "admission/suspectedCycle"],
    ["refuse a suspected deadlock at once", "admission/Deadlocks",
      "isCertain && holder.gate === gate", "holder.gate === gate"]
  ]),
  // Partitions and keys
  ...caughtBy("sharing/sharing admission/model", [
    ["lend reserved permits", "admission/sharing/Partitions", "this.pool -= partition.reserved", ""],
    ["starve a heavy call", "admission/sharing/Waiters", "mayBorrow = false", "mayBorrow = true"],
    ["keep idle keys", "admission/sharing/Keys", "delete this.live[key.id]", "return"],
    ["let one partition fill the queue", "admission/sharing/Waiters", "other.queued > fullest.queued", "false"]
  ]),
  // The end of the work
  ...caughtBy("kernel/held kernel/leftovers Timeout", [
    ["release early, while a promise runs", "kernel/PromiseWork",
      "Hold.forAbandoned(this.frame)", "Hold.forAbandoned(undefined)"],
    ["release early, when the timeout abandons", "kernel/Call",
      `new Hold(this.holder, "abandoned")`, `new Hold(undefined, "abandoned")`, "Timeout kernel/held kernel/leftovers"],
    ["leave without waiting for interrupted work", "kernel/Call", "this.limit?.abandon === true", "true"],
    ["call work late that stopped at once", "kernel/Call", "ranOn: false", "ranOn: true"],
    ["let a hold pass a Dependency", "kernel/Hold", " && frame.call === call", ""],
    ["hold a frame that has ended", "kernel/Hold",
      "firstLive(innermost)", "innermost", "kernel/held kernel/sharedWork"],
    ["let an ended context hide the live one", "runtime/FiberLocal",
      "Context.addUnsafe(context, this.prefix + value.id, value)", "context", "kernel/sharedWork"]
  ]),
  // Time
  ...caughtBy("Timeout", [
    ["refuse the rollback of a timeout", "kernel/deadline", " && !frame.isInterrupted", ""],
    ["give shared work its first caller's deadline", "kernel/deadline",
      "frame.fiber !== fiber || !frame.isRunning", "false", "kernel/sharedWork"],
    ["count waiting as slowness", "kernel/Stopwatch", "since - this.paused", "since", "CircuitBreaker"],
    ["fire timers out of order", "collections/Sorted", "!this.precedes(item, last)", "true", "runtime/Timers"],
    ["let a late timer go before I/O", "runtime/Timers",
      "const LATE = 2", "const LATE = Infinity", "runtime/lateTimers"],
    ["ignore fake timers", "runtime/clock", "clock === systemClock ?", "false ?", "runtime/fakeTimers"],
    ["let an observer that throws wedge others", "runtime/fibers",
      "} catch (error) {", "} catch (error) {\n throw error", "runtime/observers"]
  ]),
  // Verdicts and repeats
  ...caughtBy("Retry errors/", [
    ["retry a failure that is not idempotent", "policies/retry/Retrier", "attempt.hadNoEffect(error)", "true"],
    ["retry an answer", "policies/retry/Retrier", `attempt.verdictOn(error) === "answer"`, "false"],
    ["retry although an earlier step had an effect", "kernel/Attempt",
      "this.tookEffect || this.pendingSteps > 0", "false"],
    ["hide a failure behind a later refusal", "policies/retry/Retrier",
      "seemsUndone(frame, cause) ? uncertain ?? cause : cause", "cause"],
    ["come back before retryAfter", "policies/retry/Retrier", "yield* spread(retryAfter, left)", "0"],
    ["give classify the wrapper of what was thrown", "compartment/Classifier",
      "classify?.(thrownBy(error))", "classify?.(error)"],
    ["ask classify about a timeout", "compartment/Classifier", "Cause.isTimeoutError(unwrapped(error)) || ", ""],
    ["overspend the budget", "kernel/Budget", "totals[EXTRAS] + 1 >", "totals[EXTRAS] >"],
    ["let a hedge queue", "policies/hedge/Race", "noWait: true", "noWait: false", "Hedge"],
    ["serve a value that an answer has ended", "policies/fallback/LastGood",
      `=== "answer") this.forget(key)`, `=== "answer") void 0`, "Fallback"]
  ]),
  // Circuits
  ...caughtBy("CircuitBreaker breaker/traces", [
    ["trip only above the rate", "policies/breaker/Circuit", ">= this.rules.failureRate", "> this.rules.failureRate"],
    ["count a call from an earlier state", "policies/breaker/Circuit", "pass.period !== this.pass.period", "false"],
    ["admit one probe too many", "policies/breaker/Circuit", "calls >= this.rules.probes", "calls > this.rules.probes"],
    ["count an answer against the breaker", "policies/breaker/BreakerTicket",
      `verdict !== "answer"`, "true", "CircuitBreaker errors/"],
    ["count throttling against the breaker", "policies/breaker/BreakerTicket",
      `verdict === "throttled"`, "false", "CircuitBreaker errors/"],
    ["give all keys one circuit", "policies/breaker/Branches",
      "this.childOf(middle, key)", "this.childOf(middle, undefined)", "breaker/keys"],
    ["open for everyone when one key is dead", "policies/breaker/Branch",
      "below.outage.isWidespread", "true", "breaker/keys"],
    ["never open for everyone", "policies/breaker/Branch",
      "below.outage.isWidespread", "false", "breaker/keys breaker/manyKeys"],
    ["keep circuits without bound", "policies/breaker/Branches",
      "this.named > this.max", "false", "breaker/keys breaker/manyKeys"],
    ["keep idle circuits", "policies/breaker/Branches",
      "oldest.usedAt > now - idleAfter", "true", "breaker/keys breaker/manyKeys"]
  ]),
  // Streams
  ...caughtBy("streams/policies", [
    ["retry a Stream that has given an element", "policies/retry/Retrier", " || hasEmitted || retries", " || retries"],
    ["count the reader's time against a Stream", "kernel/Call",
      "this.limit?.perElement !== true) return", "true) return"],
    ["time only a Stream's first element", "kernel/Relay", "frame.onDemand()", "void frame"],
    ["leave the source running when its reader has left", "kernel/Relay",
      "else call.interrupt()", "else return Effect.void"],
    ["let protectAll skip Streams", "dependency/protectAll",
      "Stream.isStream(value)", "false", "streams/asyncIterable"],
    ["release before an iterator has returned", "kernel/AsyncIteration",
      "await this.iterator?.return?.()", "void this.iterator?.return?.()", "streams/asyncIterable"]
  ]),
  // Guards
  ...caughtBy("Guard", [
    ["leave a dependency's guards out", "dependency/definitions", "  ...guards,\n", ""],
    ["take a guard's refusal for a failure", "policies/guard/GuardError", "markAsRejection(this)", ""],
    ["never settle a guard's ticket", "policies/guard/UserGuard", "ticket.settle?.(ending)", "ending"],
    ["release a guard's ticket before the work has ended", "policies/guard/UserGuard",
      `? "stopwatch" : "fiber"`, `? "stopwatch" : "stopwatch"`, "guard/release"],
    ["wait at a guard past the deadline", "policies/guard/UserGuard", "tooLong || ", ""]
  ]),
  // The drain
  ...caughtBy("dependency/drain Bulkhead", [
    ["start a waiter after the drain has ended", "admission/Gate",
      `if (this.state === "halted") return { _tag: "Closed" }`, "", "Bulkhead dependency/drain admission/model"],
    ["end the drain while a call is between attempts", "dependency/Calls", "&& this.count > 0", "&& false"],
    ["start a call after the dependency has closed", "dependency/Calls", `return this.state === "open"`, "return true"],
    ["retry after the drain has ended", "policies/retry/Retrier", "frame.call?.isHalted === true", "false"],
    ["leave work running after the drain", "admission/Gate", "frame.interrupt()", "void frame"]
  ]),
  // Quotas
  ...caughtBy("rateLimit/window rateLimit/quotas", [
    ["empty a sliding window all at once", "policies/rateLimit/Meter", "now >= entry.from + quota.window / SLOTS", "false"],
    ["count a window from the start and not the arrival", "policies/rateLimit/Meter",
      "Math.max(entry.arrivesBy, now + quota.margin, this.coldUntil)", "now"],
    ["refund into a later window", "policies/rateLimit/Meter",
      "Math.min(amount, entry.amount)", "(amount === Infinity ? entry.amount : amount)", "rateLimit/quotas"],
    ["refund an attempt that has had an effect", "policies/rateLimit/Turn",
      " || frame?.attempt?.hasHadEffect === true", "", "rateLimit/quotas"],
    ["go on when the provider throttles", "policies/rateLimit/Supply", "millis > 0", "false", "rateLimit/pause"],
    ["let a short pause end a long one", "policies/rateLimit/Ledger",
      "now + millis <= this.pausedUntil", "false", "rateLimit/pause"]
  ]),
  // The balancer
  ...caughtBy("balancer/attempts", [
    ["retry at a member that has just failed", "balancer/Route", "this.visits.length === 0 ? this.members.first", "true ? this.members.first"],
    ["hedge at the member that is slow", "balancer/Route", "visit.member === member && visit.isRunning", "false"],
    ["move on from a member whose work has started", "balancer/Route", "if (visit.hasStarted) return this.refusedInside", "if (false) return this.refusedInside"]
  ]),
  // Overload
  ...caughtBy("admission/backlog", [
    ["take a burst for a standing backlog", "admission/Backlog", "const STANDING_AFTER = 3", "const STANDING_AFTER = 1"],
    ["keep a queue short after its backlog has gone", "admission/Backlog",
      "(!this.isStanding || now - this.lastLongAt > length)", "!this.isStanding"],
    ["shed without regard to priority", "policies/shed/Levels", "rank * STEPS + ", "", "shed/decisions LoadShedder"],
    ["shed a light key as soon as a heavy one", "policies/shed/Levels",
      " - this.byRank[rank].lightness(key)", "", "shed/decisions LoadShedder"]
  ]),
  // Observing, and live changes
  ...caughtBy("dependency/observe", [
    ["let a stand-in that has waited end with its work", "dependency/observe/Shadow", "behind > NO_DELAY", "false"],
    ["release a stand-in while its work runs on", "dependency/observe/Shadow", "if (!outlives) return", "if (true) return"],
    ["apply a change that has a mistake in it", "config/live/LiveOptions",
      "if (problems.length === 0) this.set({ updates }, change)",
      "this.set({ updates: withChange(this.layers.updates, { ...change, values: change.values.slice(0, problems.length ? 1 : Infinity) }) }, change)",
      "live/control live/model"],
    ["wake waiters under half of a change", "dependency/Assembly",
      "hasWaiters(a) - hasWaiters(b)", "hasWaiters(b) - hasWaiters(a)", "live/control live/model"]
  ]),
  // Other processes
  ...caughtBy("rpc/hops http/hops", [
    ["take a COMMIT with no answer for a plain failure", "../sql/internal/Transaction",
      `this.state === "committing" && !["answer"`, `false && !["answer"`, "sql/SqlPolicy sql/postgres"],
    ["hide a COMMIT that a timeout has cut off", "../sql/internal/Transaction",
      `if (state === "committing") return`, "if (false) return", "sql/SqlPolicy sql/postgres"],
    ["lengthen the deadline that a request already has", "remote/headers",
      ` && millis < grpcMillis(headers["grpc-timeout"])`, "", "http/hops"],
    ["let a caller's deadline lift the default limit", "remote/Incoming", " && !isCallersLimit(frame)", "", "http/hops rpc/hops"]
  ]),
  // Each of these breaks one claim of the stress run
  ...caughtBy("stress/together", [
    ["stress: free the permit of an abandoned promise", "kernel/PromiseWork",
      "Hold.forAbandoned(this.frame)", "Hold.forAbandoned(undefined)"],
    ["stress: forget spent quota at a change", "policies/rateLimit/Pacer",
      "this.supply.rules = rules", "this.supply.rules = { ...rules, quotas: rules.quotas.map((quota) => ({ ...quota, id: quota.id + quota.limit })) }"],
    ["stress: repeat an effect", "policies/retry/Retrier", "attempt.hadNoEffect(error)", "true"],
    ["stress: never wake a caller that is shed", "policies/shed/Shedder", "this.resume !== undefined", "this.resume !== undefined && starts"],
    ["stress: go on counting a call that left the shedder", "policies/shed/Shedder",
      "this.waiting--\n      intake.leave", "intake.leave"]
  ])
]
