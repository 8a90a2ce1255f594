import { Cause, Effect, ManagedRuntime } from "effect"
import { Dependency, Status } from "effect-bulkhead"
import { dependency, fromService } from "effect-bulkhead/promise"
import { AsyncLocalStorage } from "node:async_hooks"
import { getEventListeners, once } from "node:events"
import { createServer } from "node:http"
import type { AddressInfo } from "node:net"
import { Readable } from "node:stream"
import { afterEach, assert, beforeEach, describe, it, onTestFinished, vi } from "vitest"

const make: typeof dependency = (name, options) => {
  const made = dependency(name, options)
  onTestFinished(made.close)
  return made
}

/** Work that ignores its signal, and ends when the test says so. */
const stubborn = () => {
  const calls: Array<{ signal: AbortSignal; resolve: (value: string) => void; reject: (error: unknown) => void }> = []
  const work = (signal: AbortSignal) =>
    new Promise<string>((resolve, reject) => calls.push({ signal, resolve, reject }))
  return { calls, work }
}

const thrown = (promise: Promise<unknown>): Promise<any> => promise.then(() => "nothing was thrown", (error) => error)

const collect = async <A>(iterable: AsyncIterable<A>, into: Array<A> = []) => {
  for await (const each of iterable) into.push(each)
  return into
}

const queue = { size: 100, maxWait: "1 minute" } as const

describe("under fake timers", () => {
  beforeEach(() => void vi.useFakeTimers())
  afterEach(() => void vi.useRealTimers())
  const advance = (millis = 0) => vi.advanceTimersByTimeAsync(millis)

  it("a permit is held until the promise settles, although its caller has timed out", async () => {
    const delivery = make("delivery", { timeout: "2 seconds", bulkhead: { limit: 1 } })
    const { calls, work } = stubborn()
    const late: Array<unknown> = []
    const first = thrown(delivery.run(work, { onLate: (result) => void late.push(result) }))
    await advance(2000)
    assert.isTrue(Cause.isTimeoutError(await first))
    assert.strictEqual((await first).name, "TimeoutError")
    assert.isTrue(calls[0].signal.aborted)

    const refusal = await thrown(delivery.run(work))
    assert.isTrue(delivery.refused(refusal))
    assert.include(refusal.message, "1 abandoned")
    calls[0].resolve("late")
    await advance()
    assert.deepStrictEqual(late, [{ status: "fulfilled", value: "late" }])
    assert.strictEqual(await delivery.run(async () => "ok"), "ok")
  })

  it.each([new RangeError("no"), "text", undefined, { status: 404 }])("throws the work's own %s", async (error) => {
    const sdk = make("sdk", { bulkhead: { limit: 1 }, breaker: {}, retry: {} })
    assert.strictEqual(await thrown(sdk.run(() => Promise.reject(error))), error)
    const atOnce = () => {
      throw error
    }
    assert.strictEqual(await thrown(sdk.run(atOnce)), error)
  })

  it("repeats only what is safe to repeat, and classify sees the work's own error", async () => {
    class Declined extends Error {}
    const sdk = make("sdk", { retry: { times: 2 }, classify: (e) => e instanceof Declined ? "answer" : undefined })
    const runsOf = async (error: Error, idempotent: boolean) => {
      let runs = 0
      const result = thrown(sdk.run(() => (runs++, Promise.reject(error)), { idempotent }))
      await advance(60_000)
      assert.strictEqual(await result, error)
      return runs
    }
    assert.strictEqual(await runsOf(new Error("reset"), false), 1)
    assert.strictEqual(await runsOf(new Error("reset"), true), 3)
    assert.strictEqual(await runsOf(new Declined(), true), 1)
  })

  it("an abort ends waits and work with its reason, starts no waiter, and leaves one listener", async () => {
    const db = make("db", { bulkhead: { limit: 2, queue } })
    const { calls, work } = stubborn()
    const controller = new AbortController()
    const { signal } = controller
    const all = Array.from({ length: 30 }, () => thrown(db.run(work, { signal })))
    assert.lengthOf(getEventListeners(signal, "abort"), 1)
    controller.abort("gone")
    assert.deepStrictEqual(new Set(await Promise.all(all)), new Set(["gone"]))
    assert.strictEqual(await thrown(db.run(work, { signal })), "gone")
    calls.forEach(({ resolve }) => resolve("late"))
    await advance()
    assert.deepStrictEqual(calls.map(({ signal }) => signal.aborted), [true, true])
  })

  it("keys take turns, and queued work runs in its own caller's AsyncLocalStorage", async () => {
    const db = make("db", { bulkhead: { limit: 1, queue } })
    const storage = new AsyncLocalStorage<string>()
    const seen: Array<unknown> = []
    await Promise.all(
      ["a1", "a2", "a3", "b1"].map((id) =>
        storage.run(id, () => db.run(async () => seen.push(storage.getStore()), { key: id[0] }))
      )
    )
    assert.deepStrictEqual(seen, ["a1", "a2", "b1", "a3"])
  })

  it("close lets accepted calls end, refuses new ones, and says so to a call that it cuts off", async () => {
    const db = dependency("db", { bulkhead: { limit: 2 }, drain: "1 second" })
    const { calls, work } = stubborn()
    const [quick, slow] = [db.run(work), thrown(db.run(work))]
    const closed = db.close()
    assert.strictEqual((await thrown(db.run(work))).reason._tag, "Closed")
    calls[0].resolve("ok")
    await advance(1000)
    await Promise.all([closed, db.close()])
    assert.strictEqual(await quick, "ok")
    assert.strictEqual((await slow).message, `Dependency "db" was closed while the call ran`)
  })

  it("a stream holds its permit until it has cleaned up, and ends on an abort", async () => {
    const llm = make("llm", { timeout: "1 second", bulkhead: { limit: 1 } })
    let cleanUps = 0
    const tokens = async function*() {
      try {
        yield "a"
        await new Promise((resolve) => setTimeout(resolve, 500))
        yield "b"
      } finally {
        cleanUps++
      }
    }
    const controller = new AbortController()
    const read: Array<string> = []
    const reading = thrown(collect(llm.stream(tokens, { signal: controller.signal }), read))
    await advance(100)
    controller.abort("gone")
    await advance()
    assert.deepStrictEqual([await reading, read], ["gone", ["a"]])
    assert.isTrue(llm.refused(await thrown(collect(llm.stream(tokens)))))
    await advance(400)
    const whole = collect(llm.stream(tokens))
    await advance(600)
    assert.deepStrictEqual([await whole, cleanUps], [["a", "b"], 2])
    assert.strictEqual(await thrown(collect(llm.stream(tokens, { signal: controller.signal }))), "gone")
    await advance(600)
    assert.strictEqual(cleanUps, 2)
  })
})

it("a Node stream that is silent, or opens after its caller has left, is destroyed and frees its permit", async () => {
  const files = make("files", { timeout: "10 millis", bulkhead: { limit: 1, queue } })
  for (const isLate of [false, true]) {
    const body = new Readable({ read() {} })
    const open = async (signal: AbortSignal) => (isLate && await once(signal, "abort"), body)
    assert.strictEqual((await thrown(collect(files.stream(open)))).name, "TimeoutError")
    assert.isTrue(await files.run(async () => body.destroyed, { timeout: "1 minute" }))
  }
})

it("work that has started is never called refused, although a call inside it was", async () => {
  const payments = make("payments", { bulkhead: { limit: 1 }, breaker: {} })
  const inner = () => payments.run(async () => "receipt")
  const streamed = async function*() {
    yield await inner()
  }
  for (const error of [await thrown(payments.run(inner)), await thrown(collect(payments.stream(streamed)))]) {
    assert.deepStrictEqual([payments.refused(error), payments.refused(error.cause)], [false, true])
  }
})

describe("with calls inside a call", () => {
  const unsent = () => Object.assign(new Error("connect ECONNREFUSED"), { code: "ECONNREFUSED", syscall: "connect" })
  const retry = { times: 2, baseDelay: 1 }

  it.each([
    ["as it is", (error: unknown) => error, false, 1],
    ["as a cause", (cause: unknown) => new Error("No receipt", { cause }), false, 1],
    ["by idempotent work", (error: unknown) => error, true, 3]
  ])("an earlier one is repeated only if that is safe, when a later one's error is passed on %s", async (
    _,
    passOn,
    idempotent,
    expected
  ) => {
    const [orders, payments, mail] = [make("orders", { retry, idempotent }), make("payments", {}), make("mail", {})]
    let charges = 0
    const order = async () => {
      await payments.run(async () => charges++)
      await mail.run(() => Promise.reject(unsent())).catch((error) => Promise.reject(passOn(error)))
    }
    const streamed = async function*() {
      yield await order()
    }
    await thrown(orders.run(order))
    await thrown(collect(orders.stream(streamed)))
    assert.strictEqual(charges, 2 * expected)
  })

  it("an error that an earlier call has thrown is no sign of one", async () => {
    const mail = make("mail", { retry })
    const error = unsent()
    let attempts = 0
    for (let call = 0; call < 2; call++) await thrown(mail.run(() => (attempts++, Promise.reject(error))))
    assert.strictEqual(attempts, 6)
  })
})

it("a wrapped function gets its signal, and one that returns a plain value succeeds", async () => {
  const delivery = make("delivery", {})
  assert.instanceOf(await delivery.run(async (...args) => args[0]), AbortSignal)
  assert.strictEqual(await delivery.run((() => 3) as never), 3)
})

it("bad options throw at once, and name their cause", async () => {
  assert.throws(() => dependency("db", { bulkhead: { limit: -1 } }), /bulkhead\.limit: expected/)
  const db = make("db", { bulkhead: { limit: 1 } })
  assert.match((await thrown(db.run(async () => 1, { kye: "a" } as never))).message, /unknown key.*kye/)
  assert.match((await thrown(db.run(async () => 1, { signal: new AbortController() as never }))).message, /AbortSignal/)
  assert.match((await thrown(db.run(Promise.resolve(1) as never))).message, /function/)
})

it("an abort closes a real request", async () => {
  const server = createServer().listen(0, "127.0.0.1")
  onTestFinished(() => server.close().closeAllConnections())
  await once(server, "listening")
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`
  const controller = new AbortController()
  const api = make("api", { bulkhead: { limit: 1 } })
  const result = thrown(api.run((signal) => fetch(url, { signal }), { signal: controller.signal }))
  const [, response] = await once(server, "request")
  controller.abort()
  await once(response, "close")
  assert.strictEqual(await result, controller.signal.reason)
})

it("promises and Effects share one limit through fromService", async () => {
  class Db extends Dependency.Service<Db>()("shared-db", { bulkhead: { limit: 1 } }) {}
  const runtime = ManagedRuntime.make(Db.layer)
  onTestFinished(() => runtime.dispose())
  const db = await fromService(Db, runtime)
  const { calls, work } = stubborn()
  const running = db.run(work)
  assert.isTrue(Db.refused(await runtime.runPromise(Effect.flip(Db.protect(Effect.void)))))
  const { compartments } = await runtime.runPromise(Status.snapshot)
  assert.strictEqual(compartments.find(({ name }) => name === "shared-db")?.bulkhead?.active, 1)
  calls[0].resolve("ok")
  assert.strictEqual(await running, "ok")
})
