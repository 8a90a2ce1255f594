export interface ScheduledEvent {
  /** In whole nanoseconds, so that sums of durations are exact. */
  readonly at: number
  readonly order: number
  readonly run: () => void
  /** Its place in the heap, or -1 once it has left. */
  index: number
}

const before = (a: ScheduledEvent, b: ScheduledEvent): boolean => a.at < b.at || (a.at === b.at && a.order < b.order)

/** A binary heap by time, then by order of entry. A cancelled event leaves at once, and keeps nothing alive. */
export class EventQueue {
  private readonly heap: Array<ScheduledEvent> = []
  private entered = 0

  add(at: number, run: () => void): ScheduledEvent {
    const event = { at, order: this.entered++, run, index: -1 }
    this.place(event, this.heap.length)
    return event
  }

  take(): ScheduledEvent | undefined {
    const first = this.heap[0]
    if (first !== undefined) this.remove(first)
    return first
  }

  remove(event: ScheduledEvent): void {
    if (event.index < 0) return
    const last = this.heap.pop()!
    if (last !== event) this.place(last, event.index)
    event.index = -1
  }

  /** Moves the hole at `index` up or down to where `event` belongs. */
  private place(event: ScheduledEvent, index: number): void {
    const { heap } = this
    while (index > 0 && before(event, heap[(index - 1) >> 1])) index = this.move((index - 1) >> 1, index)
    for (let child = 2 * index + 1; child < heap.length; child = 2 * index + 1) {
      if (child + 1 < heap.length && before(heap[child + 1], heap[child])) child++
      if (!before(heap[child], event)) break
      index = this.move(child, index)
    }
    heap[event.index = index] = event
  }

  private move(from: number, to: number): number {
    ;(this.heap[to] = this.heap[from]).index = to
    return from
  }
}
