import { Effect } from "effect"
import { spawn } from "node:child_process"
import * as Http from "node:http"
import { eventually, until } from "../support.ts"

/** Starts a Node program that logs its address, and waits until it is ready. It is killed when the Scope closes. */
export const startServer = Effect.fnUntraced(function*(args: ReadonlyArray<string>, env = process.env) {
  const child = yield* Effect.acquireRelease(
    Effect.sync(() => spawn(process.execPath, args, { env })),
    (child) => Effect.sync(() => child.kill("SIGKILL"))
  )
  const running = { child, output: "", ended: false }
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (chunk) => running.output += chunk)
  child.on("close", () => running.ended = true)
  const logs = (text: string) => eventually(() => running.ended || running.output.includes(text))

  yield* logs("Listening on")
  const url = /Listening on (\S+)/.exec(running.output)?.[1]
  if (url === undefined) return yield* Effect.die(new Error(running.output))
  yield* until(Effect.promise(() => outcomeOf(`${url}/ready`)), (outcome) => outcome === 200)
  return {
    url,
    running,
    logs,
    signal: (name: NodeJS.Signals) => Effect.sync(() => child.kill(name)),
    exitCode: Effect.map(eventually(() => running.ended), () => child.exitCode ?? child.signalCode)
  }
})

/** The status of a whole response, or the code of the error that kept it from arriving. */
export const outcomeOf = (url: string, options: Http.RequestOptions = {}) =>
  new Promise<number | string>((resolve) => {
    const onError = (error: NodeJS.ErrnoException) => resolve(error.code!)
    Http.request(url, { agent: false, ...options }, (response) => {
      response.on("error", onError).on("end", () => resolve(response.statusCode!)).resume()
    }).on("error", onError).end()
  })

/**
 * Sends requests back to back over `clients` connections that are kept alive, until `stop` or the end of the Scope. A
 * client also stops when its connection is refused. Nothing is retried.
 */
export const keepAliveLoad = Effect.fnUntraced(
  function*(clients: number, request: (client: number) => readonly [method: string, url: string]) {
    const outcomes: Record<string, number> = {}
    const agent = new Http.Agent({ keepAlive: true, timeout: 4000 })
    let going = true
    const ended = Promise.all(Array.from({ length: clients }, async (_, client) => {
      const [method, url] = request(client)
      for (let outcome; outcome !== "ECONNREFUSED";) {
        if (!going) return
        outcome = await outcomeOf(url, { method, agent })
        outcomes[outcome] = (outcomes[outcome] ?? 0) + 1
      }
    }))
    yield* Effect.addFinalizer(() => Effect.sync(() => (going = false, agent.destroy())))
    return { outcomes, stop: Effect.promise(() => (going = false, ended)) }
  }
)
