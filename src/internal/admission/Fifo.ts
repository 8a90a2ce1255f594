import type { Admission } from "./Admission.ts"
import type { Gate } from "./Gate.ts"
import { Line } from "./Line.ts"
import type { Permit } from "./Permit.ts"

/** First come, first served, one permit each. */
export class Fifo implements Admission {
  private readonly gate: Gate
  private readonly line = new Line()

  constructor(gate: Gate) {
    this.gate = gate
  }

  get queued(): number {
    return this.line.length
  }

  arrive(permit: Permit): void {
    // A freed permit goes straight to a waiter, so a free permit means that there is nobody to overtake.
    if (this.gate.capacity.take(1)) this.gate.grant(permit)
    else if (permit.takePlace()) this.line.push(permit)
    else this.gate.refuse(permit, this.gate.full())
  }

  leave(permit: Permit): void {
    this.line.remove(permit)
  }

  advance(): void {
    for (let permit = this.line.first; permit !== undefined && this.gate.capacity.take(1); permit = this.line.first) {
      this.line.remove(permit)
      this.gate.grant(permit)
    }
  }

  anyWaiter(): Permit | undefined {
    return this.line.first
  }
}
