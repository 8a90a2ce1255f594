import { EPSILON, nowOn } from "../runtime/clock.ts"
import { type Timer, Timers } from "../runtime/Timers.ts"
import { type Block, blocksOf } from "./blocking.ts"
import type { Gate } from "./Gate.ts"
import type { Permit } from "./Permit.ts"

/** How long a suspected cycle has to last before it is searched for and broken. PostgreSQL waits as long. */
const SUSPECTED_FOR = 1000

/** After a search that found nothing, the pause for each wait that it looked at, so that searching stays a small cost. */
const PAUSE_PER_WAIT = 0.01

interface Suspect {
  readonly blocks: ReadonlyArray<Block>
  timer: Timer<Permit> | undefined
}

/**
 * Finds the waiters of one gate that can never be granted. A fiber that waits for its own permit is refused at once. For
 * any other, queueing only notes whom it blocks, and a search runs a second later if the gates form a cycle at all.
 */
export class Deadlocks {
  private readonly gate: Gate
  /** This gate's waiters that block a holder, here or elsewhere. */
  private readonly suspects = new Map<Permit, Suspect>()
  /** This gate's blocked holders, each with the waiters that block it. */
  private readonly blocked = new Map<Permit, Map<Permit, Block>>()
  /** The gates that this one's holders wait at, each with a count of such waits. */
  private readonly waitsAt = new Map<Gate, number>()
  private readonly timers = new Timers<Permit>((waiter) => this.search(waiter))
  private nextSearchAt = -Infinity

  constructor(gate: Gate) {
    this.gate = gate
  }

  addWaiter(waiter: Permit, now: number): void {
    const blocks = blocksOf(waiter)
    if (blocks.length === 0) return
    const { gate } = this
    const own = blocks.filter(({ holder, isCertain }) => isCertain && holder.gate === gate).map(({ holder }) => holder)
    if (!canPass(waiter, [...new Set(own)])) return gate.dismiss(waiter, { _tag: "Deadlock", bulkheads: [gate.name] })
    const suspect: Suspect = { blocks, timer: undefined }
    this.suspects.set(waiter, suspect)
    for (const block of blocks) block.holder.gate.deadlocks.block(block, waiter)
    const gates = this.gatesBehind()
    if (!gates.has(gate)) return
    suspect.timer = this.timers.set(waiter.caller, waiter.clock, now + SUSPECTED_FOR, waiter, now)
    // If only the order of some queue closes the cycle, that gate breaks it by letting the needed waiter go first.
    for (const other of gates) other.advance()
  }

  removeWaiter(waiter: Permit): void {
    const suspect = this.suspects.size === 0 ? undefined : this.suspects.get(waiter)
    if (suspect === undefined) return
    this.suspects.delete(waiter)
    suspect.timer?.cancel()
    for (const { holder } of suspect.blocks) holder.gate.deadlocks.unblock(holder, waiter)
  }

  forgetHolder(holder: Permit): void {
    if (this.blocked.size > 0) {
      for (const waiter of this.blocked.get(holder)?.keys() ?? []) this.unblock(holder, waiter)
    }
  }

  /** This gate's waiters on which its own holders depend, directly or through other gates. */
  neededByHolders(): Array<Permit> {
    const gates = this.blocked.size === 0 ? undefined : this.gatesBehind()
    if (gates?.has(this.gate) !== true) return []
    return [...this.suspects].flatMap(([waiter, { blocks }]) =>
      blocks.some(({ holder }) => gates.has(holder.gate)) ? [waiter] : []
    )
  }

  /** `waiter`, at any gate, keeps one of this gate's holders from ending. */
  block(block: Block, waiter: Permit): void {
    let waiters = this.blocked.get(block.holder)
    if (waiters === undefined) this.blocked.set(block.holder, waiters = new Map())
    if (waiters.has(waiter)) return
    waiters.set(waiter, block)
    this.waitsAt.set(waiter.gate, (this.waitsAt.get(waiter.gate) ?? 0) + 1)
  }

  private unblock(holder: Permit, waiter: Permit): void {
    const waiters = this.blocked.get(holder)
    if (waiters?.delete(waiter) !== true) return
    if (waiters.size === 0) this.blocked.delete(holder)
    const count = this.waitsAt.get(waiter.gate)! - 1
    if (count === 0) this.waitsAt.delete(waiter.gate)
    else this.waitsAt.set(waiter.gate, count)
  }

  /** The gates that this one's holders wait at, and so on. This gate is among them only in a cycle. */
  private gatesBehind(): Set<Gate> {
    const gates = new Set(this.waitsAt.keys())
    for (const { deadlocks } of gates) for (const gate of deadlocks.waitsAt.keys()) gates.add(gate)
    return gates
  }

  private search(waiter: Permit): void {
    const now = nowOn(waiter.clock)
    const shouldSearch = now >= this.nextSearchAt && !canPass(waiter, [...this.blocked.keys()])
    const bulkheads = shouldSearch ? this.cycleThrough(waiter, now) : undefined
    if (bulkheads !== undefined) return this.gate.dismiss(waiter, { _tag: "Deadlock", bulkheads })
    this.suspects.get(waiter)!.timer = this.timers.set(waiter.caller, waiter.clock, now + SUSPECTED_FOR, waiter, now)
  }

  /** The names of the bulkheads in the cycle, if `waiter` is in one that has lasted and that nothing can end. */
  private cycleThrough(waiter: Permit, now: number): Array<string> | undefined {
    const since = now - SUSPECTED_FOR + EPSILON
    // Suppose that every blocked holder stays for ever, then let go of each one whose waits could end all the same.
    const staying = new Map<Gate, Array<Permit>>()
    const waitsOf = new Map<Permit, Array<Permit>>()
    let waits = 0
    for (const gate of new Set([this.gate, ...this.gatesBehind()])) {
      staying.set(gate, [...gate.deadlocks.blocked.keys()])
      for (const [holder, waiters] of gate.deadlocks.blocked) {
        const lasting = [...waiters].filter(([wait, { stream }]) =>
          wait.waitingSince! <= since && (stream === undefined || stream.idleSince <= since)
        )
        waitsOf.set(holder, lasting.map(([wait]) => wait))
        waits += waiters.size
      }
    }
    const passes = (wait: Permit): boolean => canPass(wait, staying.get(wait.gate)!)
    for (let changed = true; changed;) {
      changed = false
      for (const [gate, holders] of staying) {
        const left = holders.filter((holder) => !waitsOf.get(holder)!.every(passes))
        changed ||= left.length < holders.length
        staying.set(gate, left)
      }
    }
    const cycle = [...staying].filter(([, holders]) => holders.length > 0)
    // A waiter that only stands behind a cycle is served once that is broken.
    const isInCycle = cycle.some(([, holders]) => holders.some((holder) => waitsOf.get(holder)!.includes(waiter)))
    if (isInCycle && !passes(waiter)) return cycle.map(([gate]) => gate.name)
    this.nextSearchAt = now + waits * PAUSE_PER_WAIT
    return undefined
  }
}

/** Whether `waiter` could be granted while `holders` keep their permits. */
const canPass = (waiter: Permit, holders: ReadonlyArray<Permit>): boolean =>
  holders.length === 0 ||
  (waiter.gate.admission.fitsBeside?.(waiter, holders) ?? holders.length < waiter.gate.capacity.limit)
