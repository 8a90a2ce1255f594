/** A value that can sit in one `Heap` at a time. Its `position` is -1 while it is in none. */
export interface Positioned {
  position: number
}

/** A binary heap whose items know their position, so that any of them can be removed. */
export class Heap<A extends Positioned> {
  private readonly items: Array<A> = []
  private readonly precedes: (a: A, b: A) => boolean

  constructor(precedes: (a: A, b: A) => boolean) {
    this.precedes = precedes
  }

  get first(): A | undefined {
    return this.items[0]
  }

  add(item: A): void {
    this.settle(item, this.items.push(item) - 1)
  }

  /** Does nothing when the item is in no heap. */
  remove(item: A): void {
    const { position } = item
    if (position < 0) return
    item.position = -1
    const last = this.items.pop()!
    if (last !== item) this.settle(last, position)
  }

  /** Moves the gap at `position` up or down until `item` belongs in it. */
  private settle(item: A, position: number): void {
    const { items, precedes } = this
    while (position > 0 && precedes(item, items[(position - 1) >> 1])) {
      position = this.move((position - 1) >> 1, position)
    }
    for (let child = 2 * position + 1; child < items.length; child = 2 * position + 1) {
      if (child + 1 < items.length && precedes(items[child + 1], items[child])) child++
      if (!precedes(items[child], item)) break
      position = this.move(child, position)
    }
    items[item.position = position] = item
  }

  private move(from: number, to: number): number {
    const item = this.items[to] = this.items[from]
    item.position = to
    return from
  }
}
