import { List } from "../collections/List.ts"
import type { Permit } from "./Permit.ts"

/** Waiters in order of arrival. */
export class Line {
  private readonly waiters = new List<Permit>()
  private count = 0

  get first(): Permit | undefined {
    return this.waiters.first
  }

  get last(): Permit | undefined {
    return this.waiters.last
  }

  get length(): number {
    return this.count
  }

  push(permit: Permit): void {
    permit.line = this
    this.waiters.push(permit)
    this.count++
  }

  remove(permit: Permit): void {
    permit.line = undefined
    this.waiters.remove(permit)
    this.count--
  }
}
