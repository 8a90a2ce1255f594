import { List } from "./List.ts"

export interface Entry<K, A> {
  readonly key: K
  readonly value: A
  readonly at: number
  previous: Entry<K, A> | undefined
  next: Entry<K, A> | undefined
}

/** The latest value of each key, bounded in count and in age. The one written longest ago goes first. */
export class Recent<K, A> {
  private readonly maxEntries: number
  private readonly maxAge: number
  private readonly entries = new Map<K, Entry<K, A>>()
  private readonly byAge = new List<Entry<K, A>>()

  constructor(maxEntries: number, maxAge: number) {
    this.maxEntries = maxEntries
    this.maxAge = maxAge
  }

  get(key: K, now: number): Entry<K, A> | undefined {
    this.evict(now)
    return this.entries.get(key)
  }

  set(key: K, value: A, now: number): void {
    this.delete(key)
    const entry = { key, value, at: now, previous: undefined, next: undefined }
    this.entries.set(key, entry)
    this.byAge.push(entry)
    this.evict(now)
  }

  delete(key: K): void {
    const old = this.entries.get(key)
    if (old !== undefined) this.byAge.remove(old)
    this.entries.delete(key)
  }

  private evict(now: number): void {
    for (let oldest = this.byAge.first; oldest !== undefined; oldest = this.byAge.first) {
      if (this.entries.size <= this.maxEntries && now - oldest.at <= this.maxAge) return
      this.byAge.remove(oldest)
      this.entries.delete(oldest.key)
    }
  }
}
