// A slow and obvious bulkhead: one array of calls, searched afresh for every decision.

export interface Setup {
  limit: number
  size: number
  maxWait: number
  partitions: Record<string, { reserved: number; max: number }>
  perKey: { limit: number; queue: number } | undefined
}

export interface Ask {
  partition?: string | undefined
  key?: string | undefined
  weight: number
  priority: "high" | "normal" | "low"
}

export interface ModelCall extends Ask {
  /** What the caller sees. */
  result: string
  place: "queued" | "running" | "gone"
  started: boolean
  stubborn: boolean
  arrived: number
}

const RANK = { high: 0, normal: 1, low: 2 }
const weigh = (calls: Array<ModelCall>) => calls.reduce((sum, call) => sum + call.weight, 0)
const sameLane = (a: Ask, b: Ask) => a.key === b.key && a.partition === b.partition && a.priority === b.priority

export class Model {
  calls: Array<ModelCall> = []
  now = 0
  closed = false
  limit: number
  setup: Setup
  /** One waiting call of each lane, in the order of their turns. */
  private turns: Array<Ask> = []
  private parked: Array<Ask> = []
  /** Each call as it joins or leaves the queue. Of the longest lanes, the one that changed last gives way. */
  private changes: Array<Ask> = []

  constructor(setup: Setup) {
    this.setup = setup
    this.limit = setup.limit
  }

  get running() {
    return this.calls.filter((call) => call.place === "running")
  }

  get queued() {
    return this.calls.filter((call) => call.place === "queued")
  }

  get stats() {
    const abandoned = weigh(this.running.filter((call) => call.result !== "pending"))
    const keys = new Set([...this.running, ...this.queued].flatMap((call) => call.key ?? [])).size
    return { limit: this.limit, active: weigh(this.running), queued: this.queued.length, abandoned, keys }
  }

  arrive(ask: Ask, stubborn: boolean) {
    const call: ModelCall = { ...ask, stubborn, result: "pending", place: "queued", started: false, arrived: this.now }
    this.calls.push(call)
    if (this.closed) return this.leave(call, "Closed")
    if (this.tooHeavy(call)) return this.leave(call, "TooHeavy")
    if (![...this.turns, ...this.parked].some((lane) => sameLane(lane, call))) this.turns.push(call)
    this.changes.push(call)
    this.admit()
    if (call.place !== "queued") return
    const ofKey = this.queued.filter(({ key }) => key !== undefined && key === call.key)
    if (ofKey.length > (this.setup.perKey?.queue ?? Infinity)) return this.leave(call, "NoRoom")
    if (this.queued.length <= this.setup.size) return
    const lower = this.queued.filter(({ priority }) => RANK[priority] > RANK[call.priority])
    const victim = lower.sort((a, b) => RANK[a.priority] - RANK[b.priority]).at(-1) ??
      this.flooder(call)
    this.leave(victim ?? call, victim ? "Displaced" : "NoRoom")
  }

  end(call: ModelCall, result: string) {
    this.leave(call, call.result === "pending" ? result : call.result)
  }

  interrupt(call: ModelCall) {
    if (call.place === "running" && call.stubborn) call.result = "interrupted"
    else this.leave(call, "interrupted")
  }

  resize(limit: number) {
    this.limit = limit
    this.admit()
  }

  pass(millis: number) {
    this.now += millis
    for (const call of this.queued) {
      if (call.place === "queued" && call.arrived + this.setup.maxWait <= this.now) this.leave(call, "WaitTimeout")
    }
  }

  close() {
    this.closed = true
    for (const call of this.queued) Object.assign(call, { place: "gone", result: "Closed" })
    this.turns = this.parked = []
    for (const call of this.running) this.interrupt(call)
  }

  private leave(call: ModelCall, result: string) {
    if (call.place === "queued") this.changes.push(call)
    Object.assign(call, { place: "gone", result })
    this.tidy(call.key)
    this.admit()
  }

  private lane(ask: Ask) {
    return this.queued.filter((call) => sameLane(call, ask))
  }

  /** The newest waiter of a partition, or else of a key, that has more waiting than the newcomer's. */
  private flooder(newcomer: ModelCall) {
    const longest = this.changes
      .filter(({ partition, priority }) => partition === newcomer.partition && priority === newcomer.priority)
      .reduce((best, lane) => this.lane(lane).length >= this.lane(best).length ? lane : best)
    const waiting = (name: string | undefined) => this.queued.filter(({ partition }) => partition === name)
    const [fullest] = [undefined, ...Object.keys(this.setup.partitions)].map(waiting)
      .filter((calls) => calls.length > waiting(newcomer.partition).length)
      .sort((a, b) => b.length - a.length)
      .flatMap((calls) => calls.findLast(({ priority }) => priority === newcomer.priority) ?? [])
    return fullest ?? (this.lane(longest).length > this.lane(newcomer).length ? this.lane(longest).at(-1) : undefined)
  }

  private head(lane: Ask) {
    return this.queued.find((call) => sameLane(call, lane))!
  }

  /** Drops empty lanes, and returns to their turns the key's parked lanes that have room. */
  private tidy(key: string | undefined) {
    this.turns = this.turns.filter((lane) => this.head(lane))
    this.parked = this.parked.filter((lane) => this.head(lane))
    const freed = this.parked.filter((lane) => lane.key === key && this.keyFits(this.head(lane)))
    this.parked = this.parked.filter((lane) => !freed.includes(lane))
    this.turns.push(...freed)
  }

  private reserved(partition: string | undefined) {
    const total = Object.values(this.setup.partitions).reduce((sum, { reserved }) => sum + reserved, 0)
    const asked = this.setup.partitions[partition!]?.reserved ?? 0
    return total <= this.limit ? asked : Math.floor(asked * this.limit / total)
  }

  private get pool() {
    return this.limit - Object.keys(this.setup.partitions).reduce((sum, name) => sum + this.reserved(name), 0)
  }

  private held(partition: string | undefined) {
    return weigh(this.running.filter((call) => call.partition === partition))
  }

  private max(call: Ask) {
    return this.setup.partitions[call.partition!]?.max ?? Infinity
  }

  private keyLimit(call: Ask) {
    return call.key === undefined ? Infinity : this.setup.perKey?.limit ?? Infinity
  }

  private keyFits(call: Ask) {
    return weigh(this.running.filter(({ key }) => key === call.key)) + call.weight <= this.keyLimit(call)
  }

  private tooHeavy(call: Ask) {
    const ceiling = Math.min(this.max(call), this.keyLimit(call), this.reserved(call.partition) + this.pool)
    return this.limit > 0 && call.weight > ceiling
  }

  private borrowed(extra?: Ask) {
    return [undefined, ...Object.keys(this.setup.partitions)].reduce((sum, name) => {
      const held = this.held(name) + (extra !== undefined && extra.partition === name ? extra.weight : 0)
      return sum + Math.max(0, held - this.reserved(name))
    }, 0)
  }

  private next(): ModelCall | undefined {
    const stalled = new Set<string | undefined>()
    let mayBorrow = true
    for (;;) {
      const open = this.turns.filter(({ partition }) => !stalled.has(partition))
      const fronts = open.filter((lane) =>
        lane === open.find((o) => o.partition === lane.partition && o.priority === lane.priority)
      )
      const [call] = fronts.map((lane) => this.head(lane)).sort((a, b) =>
        RANK[a.priority] - RANK[b.priority] || this.calls.indexOf(a) - this.calls.indexOf(b)
      )
      if (call === undefined || this.tooHeavy(call)) return call
      if (
        !this.keyFits(call) || this.parked.some((o) => o.key === call.key && RANK[o.priority] <= RANK[call.priority])
      ) {
        this.turns = this.turns.filter((lane) => !sameLane(lane, call))
        this.parked.push(call)
        continue
      }
      const underMax = this.held(call.partition) + call.weight <= this.max(call)
      const borrows = this.borrowed(call) > this.borrowed()
      const underTotal = weigh(this.running) + call.weight <= this.limit
      if (underMax && underTotal && (!borrows || (mayBorrow && this.borrowed(call) <= this.pool))) return call
      stalled.add(call.partition)
      if (underMax) mayBorrow = false
    }
  }

  private admit() {
    while (weigh(this.running) < this.limit) {
      const call = this.next()
      if (call === undefined) return
      this.changes.push(call)
      Object.assign(
        call,
        this.tooHeavy(call) ? { place: "gone", result: "TooHeavy" } : { place: "running", started: true }
      )
      this.turns = [...this.turns.filter((lane) => !sameLane(lane, call)), call]
      this.tidy(call.key)
    }
  }
}
