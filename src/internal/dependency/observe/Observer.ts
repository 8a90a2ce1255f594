import * as Effect from "effect/Effect"
import type { Kind } from "../../compartment/Registry.ts"
import type { Mode, Reporter } from "../../compartment/Reporter.ts"
import { counter, gauge } from "../../compartment/series.ts"
import { type Wrap, wrapWith } from "../../kernel/policy.ts"
import { PromiseWork } from "../../kernel/PromiseWork.ts"
import { enter } from "../../kernel/Step.ts"
import { onExitFromHere } from "../../runtime/handlers.ts"
import { Observation } from "./Observation.ts"
import { Shadow } from "./Shadow.ts"

export const MODES: ReadonlyArray<Mode> = ["enforce", "observe", "off"]

/** A dependency's mode, and what it needs to run calls unhindered while it counts what its policies would have done. */
export class Observer {
  readonly reporter: Reporter
  /** For each policy that can stop a call, how many it would have, in all observations together. */
  readonly totals: Map<string, number>
  /** The latest. It stays when the mode changes, to compare with what is enforced. */
  observation: Observation | undefined = undefined
  private readonly shadows = new Set<Shadow>()

  constructor(reporter: Reporter, policies: ReadonlyArray<string>) {
    this.reporter = reporter
    this.totals = new Map(policies.map((key) => [key, 0]))
  }

  setMode(mode: Mode): void {
    if (mode === this.reporter.mode) return
    this.reporter.mode = mode
    if (mode !== "observe") return this.stop()
    this.observation = new Observation((key) => this.totals.set(key, (this.totals.get(key) ?? 0) + 1))
  }

  stop(): void {
    // The newest go first, or each permit that comes free would go to a shadow that is about to be stopped.
    for (const shadow of [...this.shadows].reverse()) shadow.catchUp()
  }

  /** `policy`, with the errors that it makes counted under `key`. */
  counted(key: string, policy: Wrap): Wrap {
    const observation = this.observation!
    return (work) => Effect.tapError(policy(work), (error) => Effect.sync(() => observation.blame(key, error)))
  }

  /** Runs work at once, and its shadow under `policies`. It goes directly inside a dependency's call. */
  shadowedBy(policies: Wrap): Wrap {
    const observation = this.observation!
    return wrapWith({
      enter: (work, fiber, call) => {
        const shadow = new Shadow(call!, fiber, observation, this.shadows)
        onExitFromHere(fiber, (exit) => shadow.finish(exit))
        shadow.start(policies, work instanceof PromiseWork && work.evaluate.length === 0)
        return enter(work, fiber, shadow)
      }
    })
  }
}

export const observerKind: Kind<Observer> = {
  id: "mode",
  series: ({ reporter, totals }) => [
    ...MODES.map((mode) =>
      gauge("dependency.mode", "1 for the present mode", () => Number(reporter.mode === mode), { mode })
    ),
    ...[...totals.keys()].map((policy) =>
      counter("dependency.observed", "Calls that a policy would have refused or cut off", () => totals.get(policy)!, {
        policy
      })
    )
  ],
  status: ({ observation, reporter }) => ({ mode: reporter.mode, ...observation && { observation: observation.stats } })
}
