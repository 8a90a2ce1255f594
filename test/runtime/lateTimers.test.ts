import { assert, it } from "@effect/vitest"
import { Effect, Fiber, Stream } from "effect"
import { Bulkhead, Dependency, Hedge, Timeout, Work } from "effect-bulkhead"
import { once } from "node:events"
import { type AddressInfo, connect, createServer, type Socket } from "node:net"
import { describeExit, start } from "../support.ts"

const LIMIT = 50

/** Connections on loopback, each with a way to wait for its answer. */
const connections = Effect.fnUntraced(function*(count: number) {
  const server = yield* Effect.acquireRelease(
    Effect.sync(() => createServer({ noDelay: true }).listen(0, "127.0.0.1")),
    (server) => Effect.sync(() => server.close())
  )
  yield* Effect.promise(() => once(server, "listening"))
  const open = async () => {
    const client = connect((server.address() as AddressInfo).port, "127.0.0.1")
    const [[peer]] = await Promise.all([once(server, "connection"), once(client, "connect")])
    return { client, peer: peer as Socket }
  }
  const pairs = yield* Effect.replicateEffect(
    Effect.acquireRelease(
      Effect.promise(open),
      ({ client, peer }) => Effect.sync(() => [client, peer].forEach((socket) => socket.end()))
    ),
    count
  )
  return {
    answers: pairs.map(({ client }) => Work.promise(() => once(client, "data"))),
    /** Writes every answer to its socket, then blocks the process until well past the limit. */
    answerAndBlock: Effect.sync(() => {
      for (const { peer } of pairs) peer.write("yes")
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 3 * LIMIT)
    })
  }
})

/** With no yield between the calls and the block, no timer can come first, however busy the machine is. */
const results = <E, R>(calls: ReadonlyArray<Effect.Effect<unknown, E, R>>, answerAndBlock: Effect.Effect<void>) =>
  Effect.andThen(Effect.yieldNow, Effect.forEach(calls, start)).pipe(
    Effect.tap(answerAndBlock),
    Effect.flatMap(Fiber.awaitAll),
    Effect.map((exits) => exits.map(describeExit))
  )

class Api extends Dependency.Service<Api>()("api", { timeout: LIMIT, bulkhead: { limit: 20 }, breaker: {} }) {}

it.live("answers that reached their sockets before the process blocked are not timeouts", () =>
  Effect.gen(function*() {
    const { answerAndBlock, answers } = yield* connections(20)
    assert.deepStrictEqual(yield* results(answers.map(Api.protect), answerAndBlock), Array(20).fill("ok"))
    assert.strictEqual(yield* Api.use(({ breaker }) => breaker.state), "Closed")
  }).pipe(Effect.provide(Api.layer)))

it.live("a call that has no answer still times out after the process blocked", () =>
  Effect.gen(function*() {
    const { answerAndBlock, answers } = yield* connections(1)
    const timeout = yield* Timeout.make(LIMIT)
    const calls = [timeout(answers[0]), timeout(Effect.never)]
    assert.deepStrictEqual(yield* results(calls, answerAndBlock), ["ok", "TimeoutError"])
  }))

it.live("nor do such answers time a Stream out, start a hedge or cost a waiter its turn", () =>
  Effect.gen(function*() {
    const { answerAndBlock, answers } = yield* connections(3)
    const timeout = yield* Timeout.make(LIMIT)
    const hedge = yield* Hedge.make({ delay: LIMIT })
    const bulkhead = yield* Bulkhead.make({ name: "db", limit: 1, queue: { size: 1, maxWait: LIMIT } })
    const calls: Array<Effect.Effect<unknown, unknown>> = [
      Stream.runHead(timeout.stream(Stream.fromEffect(answers[0]))),
      hedge(answers[1]),
      bulkhead(answers[2]),
      bulkhead(Effect.void)
    ]
    assert.deepStrictEqual(yield* results(calls, answerAndBlock), ["ok", "ok", "ok", "ok"])
    assert.strictEqual((yield* hedge.stats).sent, 0)
  }))
