import { setTimeout } from "node:timers/promises"

/** After this time handlers do nothing, so that a server with a backlog is soon ready for the next trial. */
export const trial = { endsAt: 0 }

const burn = (millis: number): void => {
  const until = Date.now() < trial.endsAt ? performance.now() + millis : 0
  while (performance.now() < until);
}

let calls = 0

export const handlers = {
  "1 ms": () => burn(1),
  "10 ms": () => burn(10),
  /** Most of its work comes after 10 ms of I/O, and one call in five is ten times as heavy as the others. */
  "mix": async () => {
    const isHeavy = ++calls % 5 === 0
    burn(0.5)
    await setTimeout(10)
    burn(isHeavy ? 10 : 1)
  }
} satisfies Record<string, () => void | Promise<void>>

export type Handler = keyof typeof handlers
