import { assert, describe, it } from "@effect/vitest"
import { Effect, Exit, Fiber, type Scope, Stream } from "effect"
import { Bulkhead, Policy } from "effect-bulkhead"
import { ClientPolicy } from "effect-bulkhead/http"
import { HttpBody, HttpClient, type HttpClientResponse } from "effect/http"
import type { ServerResponse } from "node:http"
import type { Duplex } from "node:stream"
import { adapters, clients, eventually, upstream } from "./support.ts"

type Response = HttpClientResponse.HttpClientResponse

const bytesOf = (size: number) => Buffer.alloc(size, "0123456789abcdefg")

const framings = {
  "a length": (response: ServerResponse, body: Buffer) => response.end(body),
  "chunks": (response: ServerResponse, body: Buffer) => response.write(body, () => response.end())
}

const read = <E, R>(request: Effect.Effect<Response, E, R>) =>
  Effect.flatMap(request, (response) => Effect.map(response.arrayBuffer, (bytes) => Buffer.from(bytes)))

describe.each(clients)("the %s client", (name, layer) => {
  const test = (title: string, body: () => Effect.fn.Return<void, unknown, HttpClient.HttpClient | Scope.Scope>) =>
    it.live(title, () => Effect.provide(Effect.scoped(Effect.gen(body)), layer))
  const protect = ClientPolicy.protect(Policy.pipeline())

  describe.each(Object.entries(framings))("with a body that has %s", (framing, send) => {
    const sized = upstream((response, _, { url }) => send(response, bytesOf(Number(url!.slice(1)))))

    test("reads it whole up to the cap, and refuses one byte more", function*() {
      const server = yield* sized
      for (const size of [0, 100, 30_000, 65_537, 3_000_000]) {
        const client = yield* HttpClient.HttpClient.useSync(
          ClientPolicy.protect(Policy.pipeline(), { maxBodySize: size })
        )
        assert.isTrue((yield* read(client.get(`${server.url}/${size}`))).equals(bytesOf(size)))
        assert.include((yield* Effect.flip(client.get(`${server.url}/${size + 1}`))).message, `over ${size} bytes`)
      }
    })

    test("takes a cap that is past the safe integers", function*() {
      const client = ClientPolicy.protect(Policy.pipeline(), { maxBodySize: 2n ** 70n })(yield* HttpClient.HttpClient)
      assert.lengthOf(yield* read(client.get(`${(yield* sized).url}/100`)), 100)
    })

    test("gives the caller a body that the wrapped client has read already", function*() {
      const server = yield* sized
      const logging = HttpClient.tap(yield* HttpClient.HttpClient, (response) => response.text)
      for (const adapter of Object.values(adapters)) {
        for (const size of [100, 2_000_000]) {
          const body = yield* read(adapter(Policy.pipeline())(logging).get(`${server.url}/${size}`))
          assert.isTrue(body.equals(bytesOf(size)))
        }
      }
    })

    const unfinished = (then: (response: ServerResponse) => void) =>
      upstream((response) =>
        response.writeHead(200, framing === "chunks" ? {} : { "content-length": 1_000_000 })
          .write(bytesOf(200_000), () => then(response))
      )

    test("fails if it breaks off", function*() {
      const server = yield* unfinished((response) => response.destroy())
      const error = yield* Effect.flip(protect(yield* HttpClient.HttpClient).get(server.url))
      assert.strictEqual(error.reason._tag, "DecodeError")
    })

    test("closes the connection when it passes the cap, or the caller is interrupted", function*() {
      let written = 0
      const server = yield* unfinished(() => written++)
      const bare = yield* HttpClient.HttpClient
      const fiber = yield* Effect.forkChild(protect(bare).get(server.url))
      yield* eventually(() => written === 1)
      yield* Fiber.interrupt(fiber)
      const capped = ClientPolicy.protect(Policy.pipeline(), { maxBodySize: 100_000 })(bare)
      assert.include((yield* Effect.flip(capped.get(server.url))).message, "over 100000 bytes")
      yield* eventually(() => server.open.size === 0)
    })
  })

  describe("after a whole response", () => {
    test("closes the Scope of the wrapped client before the permit is given back", function*() {
      const server = yield* upstream((response) => response.end("ok"))
      const bulkhead = yield* Bulkhead.make({ name: "api", limit: 1 })
      const seen: Array<unknown> = []
      const finalizer = Effect.addFinalizer((exit) =>
        Effect.map(bulkhead.stats, ({ active }) => seen.push(Exit.isSuccess(exit), active))
      )
      const client = HttpClient.transformResponse(yield* HttpClient.HttpClient, Effect.tap(finalizer))
      yield* ClientPolicy.protect(bulkhead)(client).get(server.url)
      assert.deepStrictEqual(seen, [true, 1])
    })

    test("aborts another request that the wrapped client left unread", function*() {
      const server = yield* upstream((response, number) =>
        number === 1 ? response.write("endless") : response.end("ok")
      )
      const twice = HttpClient.transformResponse(yield* HttpClient.HttpClient, (send) => Effect.andThen(send, send))
      assert.strictEqual(String(yield* read(protect(twice).get(server.url))), "ok")
      yield* eventually(() => server.open.size === 0)
    })

    test("aborts a request whose answer the wrapped client replaced with a cached one", function*() {
      const server = yield* upstream((response, number) =>
        number === 1 ? response.end("old") : response.write("endless")
      )
      let cached: Response | undefined
      const caching = HttpClient.transformResponse(
        yield* HttpClient.HttpClient,
        Effect.map((fresh) => cached ??= fresh)
      )
      for (let i = 0; i < 2; i++) assert.strictEqual(String(yield* read(protect(caching).get(server.url))), "old")
      yield* eventually(() => server.open.size === 0)
    })

    test("stops an upload that the server did not wait for", function*() {
      let socket: Duplex | undefined
      let isStopped = false
      const server = yield* upstream((response, _, request) => (socket = request.socket, response.end("early")))
      const endless = Stream.concat(Stream.succeed(bytesOf(10)), Stream.never).pipe(
        Stream.ensuring(Effect.sync(() => isStopped = true))
      )
      const client = protect(yield* HttpClient.HttpClient)
      assert.strictEqual(String(yield* read(client.post(server.url, { body: HttpBody.stream(endless) }))), "early")
      yield* eventually(() => isStopped && socket!.destroyed)
    })

    if (name !== "node") return

    test("closes a connection that was upgraded", function*() {
      let socket: Duplex | undefined
      const server = yield* upstream((response, _, request) => {
        socket = request.socket
        response.writeHead(101, { connection: "upgrade", upgrade: "test" }).flushHeaders()
      })
      const headers = { connection: "upgrade", upgrade: "test" }
      assert.strictEqual((yield* protect(yield* HttpClient.HttpClient).get(server.url, { headers })).status, 101)
      yield* eventually(() => socket!.destroyed)
    })

    test("keeps the connection for the next request", function*() {
      const server = yield* upstream((response, number) =>
        framings[number % 2 ? "chunks" : "a length"](response, bytesOf(9))
      )
      const client = protect(yield* HttpClient.HttpClient)
      for (let i = 0; i < 6; i++) yield* Effect.andThen(client.get(server.url), Effect.yieldNow)
      assert.strictEqual(server.connections, 1)
    })
  })
})
