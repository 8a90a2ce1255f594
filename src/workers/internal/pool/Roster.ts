import * as Effect from "effect/Effect"
import { type Kind } from "../../../internal/compartment/Registry.ts"
import { counter, gauge } from "../../../internal/compartment/series.ts"
import type { Member } from "./Member.ts"

/** A pool's workers and what became of the earlier ones, as metrics and stats read them on demand. */
export class Roster {
  /** Every worker that is not known to be dead, starting ones included. */
  readonly live: Set<Member> = new Set()
  readonly lost: Record<"StartFailed" | "Crashed" | "OutOfMemory" | "Killed", number> = {
    StartFailed: 0,
    Crashed: 0,
    OutOfMemory: 0,
    Killed: 0
  }
  started = 0
  lastStartFailed = false
  closed = false

  /** Stops all the workers at once, so that closing takes one `killAfter` however many there are. */
  close(): Effect.Effect<void> {
    return Effect.suspend(() => {
      this.closed = true
      return Effect.forEach([...this.live], (member) => member.stop(), { concurrency: "unbounded", discard: true })
    })
  }
}

export const rosterKind: Kind<Roster> = {
  id: "worker pool",
  series: ({ lost }) => [
    gauge("workers.live", "Workers alive, starting ones included", (roster) => roster.live.size),
    counter("workers.started", "Workers that became ready", (roster) => roster.started),
    ...(Object.keys(lost) as Array<keyof typeof lost>).map((reason) =>
      counter("workers.lost", "Workers that failed or were killed", (roster: Roster) => roster.lost[reason], { reason })
    )
  ],
  status: (roster) => ({ problems: roster.lastStartFailed ? ["the last worker could not start"] : [] })
}
