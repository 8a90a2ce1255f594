import type { Frame } from "../../kernel/Frame.ts"
import type { Ticket } from "../../kernel/Ticket.ts"
import type { Intake } from "./Intake.ts"

/** A shedder's ticket. It has a frame so that the calls inside can see that their request has been admitted. */
export class Pass implements Ticket {
  private readonly intake: Intake | undefined

  constructor(intake: Intake | undefined) {
    this.intake = intake
  }

  get _tag(): "Admit" {
    return "Admit"
  }

  get needs(): "stopwatch" {
    return "stopwatch"
  }

  settle(): void {
    this.intake?.ended()
  }
}

export const hasPass = (frame: Frame | undefined): boolean => {
  while (frame !== undefined && !(frame.resource instanceof Pass && frame.isLive)) frame = frame.parent
  return frame !== undefined
}

/** The handlers of Express or Fastify run in no fiber, so their middleware says here whether one is running. */
export const outsideFibers: { hasPass: () => boolean } = { hasPass: () => false }
