import { List } from "../../collections/List.ts"
import type { Lane } from "./Keys.ts"

/** A lane's links among those of its length. The lane's own links are taken by its ring. */
export class LengthEntry {
  readonly lane: Lane
  previous: LengthEntry | undefined = undefined
  next: LengthEntry | undefined = undefined

  constructor(lane: Lane) {
    this.lane = lane
  }
}

/** Finds the longest lane in constant time, as a full queue has to for every call that arrives. */
export class LanesByLength {
  /** The lanes of 2 waiters, of 3 and so on, up to the longest. A lane of 1 never has to give way. */
  private readonly lists: Array<List<LengthEntry>> = []

  /** Of equals, the one that came to that length last. */
  get longest(): Lane | undefined {
    return this.lists.at(-1)?.last?.lane
  }

  /** The lane has just grown by one waiter or, with -1, shrunk by one. */
  moved(lane: Lane, change: 1 | -1): void {
    const { lists } = this
    if (lane.length - change >= 2) lists[lane.length - change - 2].remove(lane.lengthEntry)
    if (lane.length >= 2) (lists[lane.length - 2] ??= new List()).push(lane.lengthEntry)
    if (lists.length > 0 && lists.at(-1)!.first === undefined) lists.pop()
  }
}
