import * as Effect from "effect/Effect"
import type { Reporter } from "../../compartment/Reporter.ts"
import { formatMillis } from "../../runtime/clock.ts"
import type { Branch } from "./Branch.ts"
import type { Circuit, State } from "./Circuit.ts"
import { describePart } from "./CircuitBreakerError.ts"

const whyOpen = ({ evidence: { calls, failures, slowCalls }, openFor }: Circuit): string =>
  `for ${formatMillis(openFor)}: of ${calls} calls, ${failures} failed and ${slowCalls} were slow`

const MINUTE = 60_000

/** Lets a few lines through at first, and then one at gaps that grow to an hour. Ten calm minutes start it afresh. */
class Spacing {
  private readonly free: number
  private lines = 0
  private loggedAt = -Infinity
  private askedAt = -Infinity

  constructor(free: number) {
    this.free = free
  }

  /** A line that is not `news` only repeats the last, and never has one of the first few places. */
  allows(now: number, news: boolean): boolean {
    if (news && now - this.askedAt > 10 * MINUTE) this.lines = 0
    this.askedAt = now
    const spaced = Math.max(this.lines - this.free, news ? -Infinity : 1)
    if (spaced >= 0 && now - this.loggedAt < Math.min(60, 5 ** spaced) * MINUTE) return false
    this.lines = this.free + spaced + 1
    this.loggedAt = now
    return true
  }
}

interface Move {
  readonly from: State
  readonly to: State
  readonly manual: boolean
}

/** Turns a breaker's changes of state into events, and into a few log lines however long or often it is open. */
export class ChangeLog {
  private readonly reporter: Reporter
  private readonly subject: string
  private readonly openings = new Spacing(3)
  private readonly openingsOfParts = new Spacing(1)
  private wasLoggedAsOpen = false

  constructor(reporter: Reporter) {
    this.reporter = reporter
    this.subject = `Circuit breaker ${JSON.stringify(reporter.name)}`
  }

  /** `lasted` is the time since the circuit left Closed. */
  ofDependency(circuit: Circuit, { from, manual, to }: Move, lasted: number, now: number): void {
    const { reporter, subject } = this
    const went = `${subject} went from ${from} to ${to}`
    if (manual) this.log(to, `${went} by hand`)
    else if (to === "Closed" && this.wasLoggedAsOpen) this.log(to, `${went}, ${formatMillis(lasted)} after it opened`)
    else if (to === "Open" && this.openings.allows(now, from === "Closed")) {
      const again = `${subject} has not closed in ${formatMillis(lasted)}, and is open again`
      this.log(to, `${from === "Closed" ? went : again} ${whyOpen(circuit)}`)
    }
    reporter.emit({ _tag: "BreakerChanged", compartment: reporter.name, from, to })
  }

  /** Says nothing of failed probes, which a dead key has for ever. A key is the user's text, so no log line has it. */
  ofPart({ circuit, label }: Branch, from: State, to: State, notClosed: number, now: number): void {
    if (from !== "Closed" && to !== "Closed") return
    const { reporter } = this
    reporter.emit({ _tag: "CircuitChanged", compartment: reporter.name, ...label, from, to })
    if (to === "Closed" || !this.openingsOfParts.allows(now, true)) return
    const { key, ...partition } = label
    const part = (key === undefined ? "" : " for one key") + describePart(partition) || " for calls with no key"
    reporter.log(Effect.logWarning(
      `${this.subject}${part} opened ${whyOpen(circuit)}. Circuits of keys and partitions not closed: ${notClosed}`
    ))
  }

  private log(to: State, line: string): void {
    this.wasLoggedAsOpen = to !== "Closed"
    this.reporter.log(to === "Closed" ? Effect.logInfo(line) : Effect.logWarning(line))
  }
}
