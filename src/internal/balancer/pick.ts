import type { Health } from "./Health.ts"

// Which member is asked next. Nothing here waits or changes a member.

export interface Candidate {
  readonly health: Health
  /** Its calls that have not ended: waiting, running or abandoned. */
  readonly active: number
}

export interface Dice {
  nextDoubleUnsafe(): number
}

export type Strategy = "least-loaded" | "in-order"

/** Members whose costs are within this factor are told apart by their load alone, so that noise starves none of them. */
const ALIKE = 1.5

/** Random draws before the members are searched one by one. */
const DRAWS = 8

/** The index of a random member that `accepts`, other than the one at `except`, or -1. */
const draw = <M>(members: ReadonlyArray<M>, accepts: (member: M) => boolean, dice: Dice, except: number): number => {
  const { length } = members
  if (length === 0) return -1
  let index = 0
  for (let tries = 0; tries < DRAWS + length; tries++) {
    index = tries < DRAWS ? Math.floor(dice.nextDoubleUnsafe() * length) : (index + 1) % length
    if (index !== except && accepts(members[index])) return index
  }
  return -1
}

const prefersSecond = (first: Candidate, second: Candidate, now: number, dice: Dice): boolean => {
  const [a, b] = [first.health, second.health]
  if (a.isDueForTrial(now) || b.isDueForTrial(now)) return !a.isDueForTrial(now)
  const usual = Math.min(a.latency ?? b.latency ?? 0, b.latency ?? Infinity)
  const ratio = a.cost(now, usual) / b.cost(now, usual)
  const slower = ratio < ALIKE && ratio > 1 / ALIKE ? 1 : ratio
  const isBetter = slower * (first.active + 1) > second.active + 1
  // Errors come quickly, and must not win a member more than its share, which is to be drawn first.
  if (isBetter && b.onlyDenies && !a.onlyDenies) return false
  // A member that starts slowly has the least in flight, and would win every time.
  const readiness = isBetter ? b.weight(now) / a.weight(now) : a.weight(now) / b.weight(now)
  return readiness < 1 && dice.nextDoubleUnsafe() >= readiness ? !isBetter : isBetter
}

/** The index of the member to ask, among those that `accepts`, or -1 if there is none. */
export type Pick = <M extends Candidate>(
  members: ReadonlyArray<M>,
  accepts: (member: M) => boolean,
  now: number,
  dice: Dice
) => number

const betterOfTwo: Pick = (members, accepts, now, dice) => {
  const first = draw(members, accepts, dice, -1)
  const second = first < 0 || members.length === 1 ? -1 : draw(members, accepts, dice, first)
  return second >= 0 && prefersSecond(members[first], members[second], now, dice) ? second : first
}

const firstReady: Pick = (members, accepts, now, dice) => {
  const ready = members.findIndex((member) => {
    if (!accepts(member)) return false
    const weight = member.health.isSick ? 1 : member.health.weight(now)
    return weight === 1 || dice.nextDoubleUnsafe() < weight
  })
  return ready >= 0 ? ready : members.findIndex(accepts)
}

export const picks: Readonly<Record<Strategy, Pick>> = { "least-loaded": betterOfTwo, "in-order": firstReady }
