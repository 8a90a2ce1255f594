import { Line } from "../Line.ts"
import { LengthEntry } from "./LanesByLength.ts"
import type { Partition } from "./Partitions.ts"

/** The waiters of one key, in one partition, at one priority. It exists only while there are any. */
export class Lane extends Line {
  readonly key: Key
  readonly partition: Partition
  readonly rank: number
  readonly lengthEntry: LengthEntry = new LengthEntry(this)
  /** The lane is out of its partition's ring until its key has room, so that `choose` never has to step over it. */
  parked = false
  /** What a rate limit's `Shares` orders its ring by. */
  tag = 0
  previous: Lane | undefined = undefined
  next: Lane | undefined = undefined

  constructor(key: Key, partition: Partition, rank: number) {
    super()
    this.key = key
    this.partition = partition
    this.rank = rank
  }
}

export class Key {
  readonly id: string | undefined
  readonly limit: number
  readonly queueSize: number
  /** At most one for each partition and priority. */
  readonly lanes: Array<Lane> = []
  active = 0
  queued = 0

  constructor(id: string | undefined, limit: number, queueSize: number) {
    this.id = id
    this.limit = limit
    this.queueSize = queueSize
  }

  fits(weight: number): boolean {
    return this.active + weight <= this.limit
  }

  /** A lane also waits behind a parked one of no lower priority, or light calls would starve the key's heavy one. */
  mustPark(lane: Lane): boolean {
    return !this.fits(lane.first!.claim.weight) || this.lanes.some((other) => other.parked && other.rank <= lane.rank)
  }

  /** Puts back into their rings the parked lanes that may have room now. */
  unpark(): void {
    for (const lane of this.lanes) {
      if (!lane.parked || !this.fits(lane.first!.claim.weight)) continue
      lane.parked = false
      lane.partition.rings[lane.rank].push(lane)
    }
  }
}

export interface PerKey {
  readonly limit: number
  readonly queue?: number | undefined
}

/** The keys that have calls active or queued. There are never more of them than permits and places together. */
export class Keys {
  size = 0
  private readonly perKey: PerKey | undefined
  /** Not a Map, which slows in step with its size when one key is added and deleted over and over, as a busy one is. */
  private readonly live: Record<string, Key | undefined> = Object.create(null)
  /** Calls without a key take turns as one key, with no cap. */
  private readonly none = new Key(undefined, Infinity, Infinity)

  constructor(perKey: PerKey | undefined) {
    this.perKey = perKey
  }

  get(id: string | undefined): Key {
    if (id === undefined) return this.none
    let key = this.live[id]
    if (key === undefined) {
      const limit = this.perKey?.limit ?? Infinity
      key = this.live[id] = new Key(id, limit, this.perKey?.queue ?? limit)
      this.size++
    }
    return key
  }

  forgetIfIdle(key: Key): void {
    if (key.id === undefined || key.active > 0 || key.queued > 0 || this.live[key.id] !== key) return
    delete this.live[key.id]
    this.size--
  }
}
