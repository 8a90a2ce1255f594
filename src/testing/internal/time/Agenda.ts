export interface Appointment {
  /** In whole nanoseconds, so that sums of durations are exact. */
  readonly at: number
  readonly order: number
  readonly run: () => void
  /** Its place in the heap, or -1 once it has left. */
  index: number
}

const before = (a: Appointment, b: Appointment): boolean => a.at < b.at || (a.at === b.at && a.order < b.order)

/** A binary heap by time, then by order of entry. A cancelled appointment leaves at once, and keeps nothing alive. */
export class Agenda {
  private readonly heap: Array<Appointment> = []
  private entered = 0

  add(at: number, run: () => void): Appointment {
    const appointment = { at, order: this.entered++, run, index: -1 }
    this.place(appointment, this.heap.length)
    return appointment
  }

  take(): Appointment | undefined {
    const first = this.heap[0]
    if (first !== undefined) this.remove(first)
    return first
  }

  remove(appointment: Appointment): void {
    if (appointment.index < 0) return
    const last = this.heap.pop()!
    if (last !== appointment) this.place(last, appointment.index)
    appointment.index = -1
  }

  /** Moves the hole at `index` up or down to where `appointment` belongs. */
  private place(appointment: Appointment, index: number): void {
    const { heap } = this
    while (index > 0 && before(appointment, heap[(index - 1) >> 1])) index = this.move((index - 1) >> 1, index)
    for (let child = 2 * index + 1; child < heap.length; child = 2 * index + 1) {
      if (child + 1 < heap.length && before(heap[child + 1], heap[child])) child++
      if (!before(heap[child], appointment)) break
      index = this.move(child, index)
    }
    heap[appointment.index = index] = appointment
  }

  private move(from: number, to: number): number {
    ;(this.heap[to] = this.heap[from]).index = to
    return from
  }
}
