import * as Effect from "effect/Effect"
import type { Decision, Wait } from "../../kernel/Ticket.ts"
import { isolated } from "../../runtime/fibers.ts"
import type { Answer, Question, Receipt } from "./Account.ts"
import type { Cost } from "./cost.ts"
import type { Reason } from "./RateLimitError.ts"

/** A newcomer's wait for the store's answer. It takes no place in the queue, as it may not have to wait for a turn. */
export class Asking implements Wait<Reason>, Question {
  readonly _tag = "Wait"
  readonly cost: Cost
  private readonly decide: (answer: Answer) => Decision<Reason>
  private readonly giveBack: (receipt: Receipt) => void
  private state: "open" | "answered" | "left" = "open"
  private result: Answer = undefined
  private resume: ((effect: Effect.Effect<void>) => void) | undefined = undefined

  constructor(cost: Cost, decide: Asking["decide"], giveBack: Asking["giveBack"]) {
    this.cost = cost
    this.decide = decide
    this.giveBack = giveBack
  }

  get until(): Effect.Effect<void> {
    return Effect.callback((resume) => {
      if (this.state === "open") this.resume = resume
      else resume(Effect.void)
    })
  }

  answer(answer: Answer): void {
    this.result = answer
    if (this.state === "left") return this.cancel()
    this.state = "answered"
    if (this.resume !== undefined) isolated(this.resume, Effect.void)
  }

  next(): Decision<Reason> {
    return this.decide(this.result)
  }

  cancel(): void {
    this.state = "left"
    if (this.result?._tag === "Receipt") this.giveBack(this.result)
  }
}
