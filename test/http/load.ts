import { Effect } from "effect"
import { LoadShedder } from "effect-bulkhead"
import { once } from "node:events"
import { connect } from "node:net"
import { call, until } from "./support.ts"

export const burn = (millis: number): void => {
  for (const end = performance.now() + millis; performance.now() < end;);
}

/** The statuses of requests that are all sent in one go. */
export const burst = (url: string, count: number, connections: "open" | "new") =>
  Effect.promise(async () => {
    const sockets = Array.from({ length: count }, () => connect(Number(new URL(url).port), "127.0.0.1"))
    const get = (path: string) =>
      Promise.all(sockets.map(async (socket) => {
        socket.write(`GET ${path} HTTP/1.1\r\nHost: test\r\n\r\n`)
        return Number(String((await once(socket, "data"))[0]).slice(9, 12))
      }))
    if (connections === "open") await get("/nowhere")
    return get("/").finally(() => sockets.forEach((socket) => socket.destroy()))
  })

/** All the shedders of a process share their state, so a test that overloads it leaves only when that has passed. */
const untilCalm = Effect.scoped(Effect.gen(function*() {
  const shedder = yield* LoadShedder.make({ name: "probe" })
  yield* Effect.ignore(shedder(Effect.void))
  yield* until(shedder.stats, ({ shedding }) => !shedding)
}))

/** Sends two more requests whenever one is served, and returns the first refusal. */
export const untilRefused = (url: string) => {
  const grow: ReturnType<typeof call> = Effect.flatMap(
    call(url),
    (answer) => answer.status === 200 ? Effect.race(grow, grow) : Effect.succeed(answer)
  )
  return Effect.ensuring(grow, untilCalm)
}
