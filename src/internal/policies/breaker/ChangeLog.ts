import * as Effect from "effect/Effect"
import type { Reporter } from "../../compartment/Reporter.ts"
import { formatMillis } from "../../runtime/clock.ts"
import type { Branch } from "./Branch.ts"
import type { Circuit, State } from "./Circuit.ts"
import { describePart } from "./CircuitBreakerError.ts"

/** The least time between two log lines about keys and partitions, of which there can be thousands. */
const QUIET_MILLIS = 60_000

const whyOpen = ({ evidence: { calls, failures, slowCalls }, openFor }: Circuit): string =>
  `for ${formatMillis(openFor)}: of ${calls} calls, ${failures} failed and ${slowCalls} were slow`

/** Turns a breaker's changes of state into log lines and events. */
export class ChangeLog {
  private readonly reporter: Reporter
  private readonly subject: string
  private quietUntil = -Infinity

  constructor(reporter: Reporter) {
    this.reporter = reporter
    this.subject = `Circuit breaker ${JSON.stringify(reporter.name)}`
  }

  ofDependency(circuit: Circuit, from: State, to: State, manual: boolean): void {
    const { reporter } = this
    const why = to === "Open" ? ` ${whyOpen(circuit)}` : manual ? " by hand" : ""
    const log = to === "Open" || to === "ForcedOpen" ? Effect.logWarning : Effect.logInfo
    reporter.log(log(`${this.subject} went from ${from} to ${to}${why}`))
    reporter.emit({ _tag: "BreakerChanged", compartment: reporter.name, from, to })
  }

  /** Says nothing of failed probes, which a dead key has for ever. A key is the user's text, so no log line has it. */
  ofPart({ circuit, label }: Branch, from: State, to: State, notClosed: number, now: number): void {
    if (from !== "Closed" && to !== "Closed") return
    const { reporter } = this
    reporter.emit({ _tag: "CircuitChanged", compartment: reporter.name, ...label, from, to })
    if (to === "Closed" || now < this.quietUntil) return
    this.quietUntil = now + QUIET_MILLIS
    const { key, ...partition } = label
    const part = (key === undefined ? "" : " for one key") + describePart(partition) || " for calls with no key"
    reporter.log(Effect.logWarning(
      `${this.subject}${part} opened ${whyOpen(circuit)}. Circuits of keys and partitions not closed: ${notClosed}`
    ))
  }
}
