import { assert, it } from "@effect/vitest"
import { Effect, Exit, Random } from "effect"
import { Work } from "effect-bulkhead"
import { HttpClient, HttpClientRequest } from "effect/http"
import type { ServerResponse } from "node:http"
import { adapters, clients, deadUrl, dependency, upstream } from "./support.ts"

// Each attempt of a write meets a random fault. What is asserted holds however the timers fall.

const before = ["refuse", "reset before", "425", "429", "503 before", "hang before"] as const
const during = ["reset during", "hang during"] as const
const after = ["reset after", "500 after", "hang after", "cut body", "redirect", "none"] as const
const faults = [...before, ...before.slice(0, 4), ...during, ...after]
type Fault = typeof faults[number]

/** How the server meets a write that it has seen before: it does it again, or gives one of these statuses. */
const kinds = {
  "POST": { method: "POST", headers: {}, repeated: undefined },
  "PATCH": { method: "PATCH", headers: {}, repeated: undefined },
  "keyed POST": { method: "POST", headers: { "idempotency-key": "k" }, repeated: { during: 409, after: 201 } },
  "PUT": { method: "PUT", headers: { "if-match": `"1"` }, repeated: { during: 412, after: 412 } },
  "DELETE": { method: "DELETE", headers: {}, repeated: { during: 409, after: 404 } }
} as const

interface Write {
  readonly kind: keyof typeof kinds
  readonly script: ReadonlyArray<Fault>
  attempts: number
  effects: number
  inFlight: boolean
  redirected: boolean
}

const respond = (write: Write, response: ServerResponse, deadEnd: string): unknown => {
  const fault = write.script[write.attempts - 1] ?? "none"
  // No connection is kept, so that a server that has stopped listening is not reached.
  const answer = (status: number, headers = {}) => response.writeHead(status, { ...headers, connection: "close" })
  if (fault === "reset before" || fault === "refuse") return response.destroy()
  if (fault === "hang before") return
  if (fault === "425" || fault === "429" || fault === "503 before") return answer(parseInt(fault)).end()
  const { repeated } = kinds[write.kind]
  if (repeated !== undefined && write.effects > 0) {
    answer(write.inFlight ? repeated.during : repeated.after, { "retry-after": "0" }).end()
    return write.inFlight = false
  }
  write.effects++
  write.inFlight = fault.endsWith("during")
  write.redirected ||= fault === "redirect"
  if (fault.startsWith("hang")) return
  if (fault.startsWith("reset")) return response.destroy()
  if (fault === "cut body") return answer(201).write("half", () => response.destroy())
  return fault === "redirect"
    ? answer(303, { location: deadEnd }).end()
    : answer(fault === "none" ? 201 : 500).end("done")
}

const wasRefused = (error: unknown): boolean =>
  error instanceof Error && (Reflect.get(error, "code") === "ECONNREFUSED" || wasRefused(error.cause))

const pick = <A>(choices: ReadonlyArray<A>) =>
  Effect.map(Random.nextIntBetween(0, choices.length - 1), (index) => choices[index])

it.live.each([...clients, ["Work.tryPromise", clients[0][1]] as const])(
  "through %s, a write takes effect at most once, and is never reported as refused if it did",
  ([name, layer]) =>
    Effect.gen(function*() {
      const deadEnd = `${yield* deadUrl}/receipt`
      const isAdapter = name !== "Work.tryPromise"
      // Drawn first, since the number of draws that the retries make depends on timing.
      const cases = yield* Effect.replicateEffect(
        Effect.all({
          kind: pick<Write["kind"]>(isAdapter ? ["POST", ...Object.keys(kinds) as Array<Write["kind"]>] : ["POST"]),
          script: Effect.replicateEffect(pick(faults), 4),
          mode: pick(["protect", "protectStreaming"] as const),
          times: pick([1, 2, 4]),
          hedged: pick([false, true])
        }),
        150
      )
      const writes = cases.map((drawn) => ({ ...drawn, attempts: 0, effects: 0, inFlight: false, redirected: false }))
      const server = yield* upstream((response, _, { url }) =>
        respond(writes[Number(url!.slice(1))], response, deadEnd)
      )
      const bare = yield* HttpClient.HttpClient

      const results = yield* Effect.forEach(
        writes,
        Effect.fnUntraced(function*(write, id) {
          const { headers, method } = kinds[write.kind]
          const url = `${server.url}/${id}`
          const api = yield* dependency({
            timeout: write.script.some((fault) => fault.startsWith("hang")) ? 20 : "1 minute",
            retry: { times: write.times, baseDelay: 1 },
            // An adapter goes by the request, whatever its dependency says.
            ...isAdapter && write.hedged ? { hedge: { delay: 1 }, idempotent: true } : { idempotent: false }
          })
          const next = Effect.suspend(() => server.setListening(write.script[write.attempts++] !== "refuse"))
          const client = (name === "node" ? HttpClient.followRedirects(bare) : bare).pipe(
            HttpClient.transformResponse((send) => Effect.andThen(next, send)),
            adapters[write.mode](api)
          )
          const call: Effect.Effect<{ status: number }, unknown> = isAdapter
            ? Effect.scoped(
              Effect.tap(client.execute(HttpClientRequest.make(method)(url, { headers })), (got) => got.text)
            )
            : api.protect(Effect.andThen(next, Work.tryPromise((signal) => fetch(url, { method, signal }))))
          return yield* Effect.exit(call)
        }, Effect.scoped)
      )

      const statuses = results.map((exit) => Exit.isSuccess(exit) ? exit.value.status : 0)
      for (const [id, write] of writes.entries()) {
        const story = JSON.stringify({ ...write, status: statuses[id] })
        // The error of a redirect's next hop is the client's own, with or without a policy.
        const isUnsent = !write.redirected && wasRefused(Exit.findErrorOption(results[id]).valueOrUndefined)
        assert.isFalse(Exit.hasDies(results[id]), story)
        assert.isAtMost(write.effects, 1, story)
        if (statuses[id] === 201) assert.strictEqual(write.effects, 1, story)
        if (isUnsent || (statuses[id] >= 400 && statuses[id] < 500)) assert.strictEqual(write.effects, 0, story)
      }
      assert.isTrue(writes.some(({ attempts, kind }, id) => kind === "POST" && attempts > 1 && statuses[id] === 201))
    }).pipe(Random.withSeed(name), Effect.provide(layer))
)
