import { type Answer, PLACE_MILLIS, type Report } from "./protocol.ts"

interface Entry {
  readonly instance: string
  readonly sequence: number
  seenAt: number
  readonly lease: number
  readonly limit: number
  held: number
  /** Permits that it waits for, and how many of them are set aside until it collects them. */
  waiting: number
  offered: number
  /** The lowest goes first. */
  turn: number
}

/** An instance in this process cannot die unnoticed. While it is idle it needs no timer, so the process can exit. */
const expiryOf = ({ held, lease, seenAt, waiting }: Entry): number => held + waiting === 0 ? Infinity : seenAt + lease

/** One fleet limit in memory. `script.ts` has the same rules in Lua, and a test holds the two to the same answers. */
export class Ledger {
  readonly entries: Map<string, Entry> = new Map()
  token: number
  private turn = 0
  private recoverUntil = -Infinity

  constructor(token: number) {
    this.token = token
  }

  /** Also returns the other instances that have permits to collect. */
  exchange(report: Report, now: number): { readonly answer: Answer | undefined; readonly woken: Set<string> } {
    const { ask, last, leaving, instance, sequence } = report
    const before = this.entries.get(instance)
    if (before !== undefined && before.sequence >= sequence) return { answer: undefined, woken: new Set() }
    const othersLapsed = this.sweep(now, report)

    // The store has lost a report whose lease still runs, or every lease ran out while nobody could reach it.
    const forgotten = (before?.sequence ?? 0) < last.sequence && now < last.expiresAt
    const deserted = this.entries.size === 0 && (before === undefined || othersLapsed)
    if (last.sequence > 0 && !leaving && (forgotten || deserted) && now >= this.recoverUntil) {
      this.recoverUntil = now + last.longestLease
    }

    const place = this.entries.get(instance)
    const own: Entry = {
      instance,
      sequence,
      seenAt: now,
      lease: report.lease,
      limit: report.limit,
      held: report.held,
      waiting: ask,
      offered: Math.min(place?.offered ?? 0, ask),
      turn: place !== undefined && place.waiting > 0 ? place.turn : ++this.turn
    }
    if (leaving) this.entries.delete(instance)
    else this.entries.set(instance, own)

    const live = [...this.entries.values()]
    const sum = (count: (entry: Entry) => number) => live.reduce((total, entry) => total + count(entry), 0)
    const limit = live.length === 0 ? report.limit : Math.min(...live.map((entry) => entry.limit))
    const recovering = Math.max(0, this.recoverUntil - now)
    const room = recovering > 0 ? 0 : limit - sum((entry) => entry.held)
    const woken = this.deal(live, room - sum((entry) => entry.offered))
    woken.delete(instance)

    // An offer can be older than a lowered limit, or than a holder that has registered again.
    const granted = Math.max(0, Math.min(own.offered, room))
    own.held += granted
    own.offered = 0
    own.waiting = Math.min(ask - granted, report.patience)
    this.token = Math.max(this.token, last.token, granted > 0 ? Math.floor(now * 1000) : 0) + granted
    const answer = {
      sequence,
      expiresAt: expiryOf(own),
      token: this.token,
      longestLease: Math.max(report.lease, ...live.map((entry) => entry.lease)),
      granted,
      limit,
      active: sum((entry) => entry.held + entry.offered),
      instances: live.length,
      recovering
    }
    return { answer, woken }
  }

  /** Drops expired leases and places. Returns whether an instance other than the reporting one lost its lease. */
  private sweep(now: number, { instance, last, lease, sinceLast }: Report): boolean {
    // Time that passed on the store's clock and not on the reporter's is a jump, which must not end a lease.
    const jump = last.sequence > 0 ? Math.max(0, now - (last.expiresAt - lease + sinceLast)) : 0
    let othersLapsed = false
    for (const entry of this.entries.values()) {
      if (now >= entry.seenAt + PLACE_MILLIS) entry.waiting = entry.offered = 0
      if (now >= expiryOf(entry) && entry.instance !== instance) entry.seenAt = Math.min(now, entry.seenAt + jump)
      if (now < expiryOf(entry)) continue
      this.entries.delete(entry.instance)
      othersLapsed ||= entry.instance !== instance
    }
    return othersLapsed
  }

  /** One permit to each waiting instance in turn, so that a long queue in one process earns it nothing. */
  private deal(live: ReadonlyArray<Entry>, free: number): Set<string> {
    const served = new Set<string>()
    const line = live.filter((entry) => entry.offered < entry.waiting).sort((a, b) => a.turn - b.turn)
    for (let index = 0; index < Math.min(free, line.length); index++) {
      const entry = line[index]
      entry.turn = ++this.turn
      served.add(entry.instance)
      if (++entry.offered < entry.waiting) line.push(entry)
    }
    return served
  }
}
