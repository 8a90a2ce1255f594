// A server process. It serves one trial at a time, and ends with its parent.
import { contenders } from "./contenders.ts"
import { type Handler, handlers, trial } from "./handlers.ts"

export type Order =
  | { readonly contender: number; readonly handler: Handler }
  | { readonly endsAt: number }
  | "stop"

let stop: (() => Promise<unknown>) | undefined

const obey = async (order: Order): Promise<number> => {
  if (order === "stop") await stop?.()
  else if ("endsAt" in order) trial.endsAt = order.endsAt
  else {
    const server = await contenders[order.contender].start(handlers[order.handler])
    stop = server.stop
    return server.port
  }
  return 0
}

process.on("message", (order: Order) => void obey(order).then((answer) => process.send!(answer)))
process.on("disconnect", () => process.exit())
