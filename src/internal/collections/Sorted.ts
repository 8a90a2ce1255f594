import { Heap, type Positioned } from "./Heap.ts"
import { type Linked, List } from "./List.ts"

/** Items in order. Those that arrive in order, as most timers do, take constant time, and only the rest need the heap. */
export class Sorted<A extends Positioned & Linked<A>> {
  private readonly inOrder = new List<A>()
  private readonly others: Heap<A>
  private readonly precedes: (a: A, b: A) => boolean

  constructor(precedes: (a: A, b: A) => boolean) {
    this.precedes = precedes
    this.others = new Heap(precedes)
  }

  get first(): A | undefined {
    const { first } = this.inOrder
    const other = this.others.first
    return first === undefined || (other !== undefined && this.precedes(other, first)) ? other : first
  }

  add(item: A): void {
    const { last } = this.inOrder
    if (last === undefined || !this.precedes(item, last)) this.inOrder.push(item)
    else this.others.add(item)
  }

  /** Does nothing when the item is not there. */
  remove(item: A): void {
    if (item.position < 0) this.inOrder.remove(item)
    else this.others.remove(item)
  }
}
