import { Call } from "../kernel/Call.ts"
import { type Frame, liveParent } from "../kernel/Frame.ts"
import { streamsReadBy } from "../kernel/ScopedFrame.ts"
import type { Gate } from "./Gate.ts"
import type { Permit } from "./Permit.ts"

// A holder is blocked while a call inside it waits for a permit, or, for a Stream, while its reader does.

const framesBlockedBy = (waiter: Permit): Array<Frame> => {
  const frames = [...streamsReadBy(waiter.caller) ?? []]
  for (let frame = liveParent(waiter.enclosing); frame !== undefined; frame = liveParent(frame.parent)) {
    if (frame.permit !== undefined) frames.push(frame)
    if (frame instanceof Call && frame.exit === undefined) frames.push(...streamsReadBy(frame.caller) ?? [])
  }
  return frames
}

/** Returns whether any holder was not blocked before. A waiter that holds nothing is left without `blocks`. */
export const block = (waiter: Permit): boolean => {
  if (waiter.enclosing === undefined && streamsReadBy(waiter.caller) === undefined) return false
  let newly = false
  for (const frame of waiter.blocks = framesBlockedBy(waiter)) {
    frame.waits ??= new Set()
    if (frame.waits.add(waiter).size === 1) newly = true
    frame.permit!.gate.blocked.add(frame.permit!)
  }
  return newly
}

export const unblock = (waiter: Permit): void => {
  for (const { permit, waits } of waiter.blocks!) {
    if (waits!.delete(waiter) && waits!.size === 0) permit!.gate.blocked.delete(permit!)
  }
  waiter.blocks = undefined
}

/** The waits on which the blocked holders of `gate` depend, directly or through other gates. */
export const waitsBehind = (gate: Gate): Set<Permit> => {
  const gates = new Set([gate])
  const waits = new Set<Permit>()
  for (const { blocked } of gates) {
    for (const holder of blocked) {
      for (const wait of holder.frame!.waits!) {
        waits.add(wait)
        gates.add(wait.gate)
      }
    }
  }
  return waits
}

const canPass = (waiter: Permit, holders: ReadonlyArray<Permit>): boolean =>
  holders.length === 0 || waiter.gate.admission.fitsBeside(waiter, holders)

/** The names of the bulkheads in the cycle, if `waiter` can never be granted. */
export const findDeadlock = (waiter: Permit): Array<string> | undefined => {
  const { gate } = waiter
  if (canPass(waiter, [...gate.blocked])) return undefined
  // Suppose that every blocked holder stays for ever, then let go of each one whose waits could end all the same.
  const staying = new Map([[gate, [...gate.blocked]]])
  for (const wait of waitsBehind(gate)) if (!staying.has(wait.gate)) staying.set(wait.gate, [...wait.gate.blocked])
  const passes = (wait: Permit): boolean => canPass(wait, staying.get(wait.gate)!)
  for (let changed = true; changed;) {
    changed = false
    for (const [other, holders] of staying) {
      const left = holders.filter((holder) => ![...holder.frame!.waits!].every(passes))
      changed ||= left.length < holders.length
      staying.set(other, left)
    }
  }
  if (passes(waiter)) return undefined
  return [...staying].filter(([, holders]) => holders.length > 0).map(([other]) => other.reporter.name)
}
