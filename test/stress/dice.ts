import type { Random } from "effect"

export const diceOf = (random: Random.Random) => {
  const int = (min: number, max: number) => min + Math.floor(random.nextDoubleUnsafe() * (max - min + 1))
  return {
    int,
    oneIn: (count: number) => int(1, count) === 1,
    pick: <const A>(items: ReadonlyArray<A>) => items[int(0, items.length - 1)]
  }
}

export type Dice = ReturnType<typeof diceOf>
