/** The links that let a value sit in one `List` at a time. */
export interface Linked<A> {
  previous: A | undefined
  next: A | undefined
}

/** A doubly linked list whose items carry their own links, so that joining and leaving allocate nothing. */
export class List<A extends Linked<A>> {
  first: A | undefined = undefined
  last: A | undefined = undefined

  push(item: A): void {
    this.insertAfter(this.last, item)
  }

  /** With no `previous`, the item goes first. */
  insertAfter(previous: A | undefined, item: A): void {
    const next = previous === undefined ? this.first : previous.next
    item.previous = previous
    item.next = next
    if (previous === undefined) this.first = item
    else previous.next = item
    if (next === undefined) this.last = item
    else next.previous = item
  }

  /** Does nothing when the item is in no list. */
  remove(item: A): void {
    const { next, previous } = item
    if (previous !== undefined) previous.next = next
    else if (this.first === item) this.first = next
    else return
    if (next === undefined) this.last = previous
    else next.previous = previous
    item.previous = item.next = undefined
  }

  toArray(): Array<A> {
    const items: Array<A> = []
    for (let item = this.first; item !== undefined; item = item.next) items.push(item)
    return items
  }
}
