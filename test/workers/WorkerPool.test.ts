import { afterEach, assert, beforeEach, describe, it, vi } from "@effect/vitest"
import { Cause, Effect, Fiber, Metric, Scheduler, Schema } from "effect"
import { Bulkhead, Control, Status } from "effect-bulkhead"
import { WorkerPool } from "effect-bulkhead/workers"
import { Rpc, RpcGroup } from "effect/rpc"
import { TestClock } from "effect/testing"
import { readFileSync, rmSync, writeFileSync } from "node:fs"
import { createServer } from "node:http"
import type { AddressInfo } from "node:net"
import { isDeepStrictEqual } from "node:util"
import { threadId } from "node:worker_threads"
import { execute, installedProject, root } from "../installed.ts"
import { defectOf, observed, resultOf, start, stateOf } from "../support.ts"
import { Declined, Tasks } from "./fixtures/tasks.ts"
import { eventually, isAlive, node, pidIn, tempDir, until } from "./support.ts"

const fixture = installedProject("test/workers/fixtures")

const make = (options?: Partial<WorkerPool.Options>) =>
  WorkerPool.make(Tasks, { name: "pool", entry: fixture("entry"), size: 1, ...options })

const reasonOf = <A, E, R>(effect: Effect.Effect<A, E, R>) =>
  Effect.map(Effect.flip(effect), (error) => {
    assert.instanceOf(error, WorkerPool.WorkerPoolError)
    return (error as WorkerPool.WorkerPoolError).reason
  })

// A dying worker's last words are passed on to this process's stderr.
beforeEach(() => void vi.spyOn(process.stderr, "write").mockReturnValue(true))
afterEach(() => void vi.restoreAllMocks())

it.effect("Control can change a pool's queue, but not give it more permits than workers", () =>
  observed(() =>
    Effect.gen(function*() {
      yield* make({ size: { min: 0, max: 1 } })
      yield* Control.set("pool", { bulkhead: { queue: { size: 5, maxWait: "1 second" } } })
      const { message } = yield* Effect.flip(Control.set("pool", { bulkhead: { limit: 4 } }))
      assert.include(message, "bulkhead.limit: can be set only in code")
    })
  ))

describe.each(["process", "thread"] as const)("a pool with %s isolation", (isolation) => {
  it.effect("of 2 with a queue of 1 admits 3 of 5 tasks, none on the caller's thread", () =>
    Effect.gen(function*() {
      const dir = yield* tempDir
      const pool = yield* make({ isolation, size: 2, queue: { size: 1, maxWait: "Infinity" } })
      const calls = yield* Effect.forEach(
        [0, 1, 2, 3, 4],
        (n) => start(pool.run("Wait", { started: `${dir}/${n}`, until: `${dir}/go` }))
      )
      yield* Effect.all([pidIn(`${dir}/0`), pidIn(`${dir}/1`)])
      assert.deepStrictEqual(calls.map(stateOf), ["pending", "pending", "pending", "Full", "Full"])
      assert.include(yield* pool.stats, { active: 2, queued: 1, rejected: 2, workers: 2 })
      writeFileSync(`${dir}/go`, "")
      const places = (yield* Fiber.joinAll(calls.slice(0, 3))).map((place) => `${place.pid} ${place.threadId}`)
      assert.strictEqual(new Set(places).size, 2)
      assert.notInclude(places, `${process.pid} ${threadId}`)
    }))

  it.effect("carries values, errors, defects and spans across, and keeps its worker", () =>
    Effect.gen(function*() {
      const pool = yield* make({ isolation })
      assert.strictEqual(yield* pool.run("Double", 21n), 42n)
      const bytes = Uint8Array.of(1, 2, 3)
      assert.deepStrictEqual([...yield* pool.run("Reverse", bytes)], [3, 2, 1])
      assert.deepStrictEqual([...bytes], [1, 2, 3])
      const error = yield* Effect.flip(pool.run("Decline", new Date(5)))
      assert.instanceOf(error, Declined)
      assert.deepStrictEqual(error.at, new Date(5))
      assert.strictEqual(yield* defectOf(pool.run("Throw", undefined)), "a bug in the task")
      assert.strictEqual(yield* resultOf(pool.run("WrongResult", undefined)), "died")
      assert.include(yield* defectOf(pool.run("Exit", 0.5)), `Invalid payload for task "Exit"`)
      assert.include(yield* defectOf(pool.run("Wher" as "Where", undefined)), `no task "Wher": expected one of Where,`)
      const [span, traceId] = yield* Effect.withSpan(
        Effect.all([Effect.currentSpan, pool.run("Trace", undefined)]),
        "x"
      )
      assert.strictEqual(traceId, span.traceId)
      assert.include(yield* pool.stats, { active: 0, started: 1, succeeded: 3, failed: 4 })
      const thrown = yield* Effect.flip(Effect.sandbox(pool.run("Throw", undefined)))
      assert.match(Cause.pretty(thrown), /a bug in the task\s+at .*entry\.js:\d+/)
      // A task's own messages to its parent are ignored.
      for (const message of [null, "text", [], [1, null], ["Success"]]) yield* pool.run("Post", message)
      assert.include(yield* pool.stats, { started: 1 })
    }))

  it.effect("leaves a worker the bytes that it has returned", () =>
    Effect.gen(function*() {
      const pool = yield* make({ isolation, size: 1 })
      for (let i = 0; i < 2; i++) assert.deepStrictEqual([...yield* pool.run("Cached", undefined)], [7, 7, 7])
    }))

  it.effect("copies values of any size exactly, and fails only the task whose value cannot be copied", () =>
    Effect.gen(function*() {
      const pool = yield* make({ isolation })
      const rows = Array.from({ length: 20_000 }, (_, id) => ({ id, name: `é\n😀${id}`, tags: [null, id > 5] }))
      const loop: Array<unknown> = []
      loop.push(loop, loop)
      const odd = [-0, NaN, undefined, 1n, "\ud800", new Date(5), new Map([[1, 2]]), JSON.parse(`{"__proto__":1}`)]
      const large = [rows, "é😀".repeat(300_000), new Uint8Array(1_000_000).map((_, index) => index)]
      for (const value of [...odd, ...odd.map((item) => ({ list: [item] })), ...large, loop]) {
        assert.isTrue(isDeepStrictEqual(yield* pool.run("Echo", value), value))
      }
      assert.include(yield* defectOf(pool.run("Echo", { make })), "could not be cloned")
      assert.include(Cause.pretty(yield* Effect.flip(Effect.sandbox(pool.run("Unsendable", undefined)))), "not send")
      assert.include(Cause.pretty(yield* Effect.flip(Effect.sandbox(pool.run("Unreadable", "{")))), "SyntaxError")
      assert.strictEqual(yield* pool.run("Double", 1n), 2n)
      assert.include(yield* pool.stats, { active: 0, started: 1 })
    }))

  it.effect("reads as busy after an endless task times out until the worker is dead, and then works again", () =>
    observed(({ logs }) =>
      Effect.gen(function*() {
        const dir = yield* tempDir
        const route = yield* Bulkhead.make({ name: "route", limit: 1 })
        const pool = yield* make({ isolation, timeout: "5 seconds" })
        const call = yield* start(route(pool.run("Spin", { started: `${dir}/spin` })))
        const pid = yield* pidIn(`${dir}/spin`)
        yield* TestClock.adjust("5 seconds")
        assert.strictEqual(stateOf(call), "TimeoutError")
        yield* TestClock.adjust("999 millis")
        assert.include(yield* pool.stats, { active: 1, abandoned: 1, timedOut: 1 })
        assert.include(yield* route.stats, { active: 1, abandoned: 1 })
        assert.strictEqual(yield* resultOf(pool.run("Where", undefined)), "Full")
        yield* TestClock.adjust("1 millis")
        yield* until(pool.stats, ({ active }) => active === 0)
        if (isolation === "process") assert.isFalse(isAlive(pid))
        assert.include(yield* route.stats, { active: 0 })
        assert.strictEqual(yield* pool.run("Double", 1n), 2n)
        assert.deepInclude(yield* pool.stats, {
          workers: 1,
          started: 2,
          lost: { Killed: 1, Crashed: 0, OutOfMemory: 0, StartFailed: 0 }
        })
        assert.include(logs.join(), `killed a worker: task "Spin"`)
      })
    ))

  it.effect("fails only the task that exhausts its heap or exits", () =>
    Effect.gen(function*() {
      const dir = yield* tempDir
      const pool = yield* make({ isolation, size: 2, heapLimitMb: 48, memoryLimitMb: 512 })
      const bystander = yield* start(pool.run("Wait", { started: `${dir}/wait`, until: `${dir}/go` }))
      // Only a process contains one allocation that is larger than the limit.
      const arrayLength = isolation === "process" ? 10_000_000 : 10
      assert.deepStrictEqual(yield* reasonOf(pool.run("Exhaust", { dir, arrayLength })), {
        _tag: "OutOfMemory",
        heapLimitMb: 48
      })
      assert.deepStrictEqual(yield* reasonOf(pool.run("Exit", 3)), { _tag: "Crashed", detail: "it exited with code 3" })
      writeFileSync(`${dir}/go`, "")
      yield* Fiber.join(bystander)
      assert.include((yield* pool.stats).lost, { OutOfMemory: 1, Crashed: 1 })
    }))

  it.effect("says why a worker cannot start, each time, and works once one can", () =>
    observed(() =>
      Effect.gen(function*() {
        const broken = `${yield* tempDir}/broken`
        writeFileSync(broken, "")
        const pool = yield* make({ isolation, size: { min: 0, max: 1 }, env: { BROKEN_WHILE: broken } })
        for (let i = 0; i < 2; i++) {
          const reason = yield* reasonOf(pool.run("Where", undefined))
          assert.match(JSON.stringify(reason), /StartFailed.*no database/)
        }
        assert.deepStrictEqual((yield* Status.snapshot).compartments[0].problems, ["the last worker could not start"])
        rmSync(broken)
        assert.strictEqual(yield* pool.run("Double", 1n), 2n)
        assert.include(yield* pool.stats, { active: 0, workers: 1 })
        assert.strictEqual((yield* Status.snapshot).health, "healthy")
      })
    ))

  it.effect("lets idle workers run their finalizers when it closes", () =>
    Effect.gen(function*() {
      const released = `${yield* tempDir}/released`
      const pool = yield* Effect.scoped(make({ isolation, killAfter: "30 seconds", env: { RELEASED: released } }))
      assert.strictEqual(readFileSync(released, "utf8"), "x")
      assert.strictEqual(yield* resultOf(pool.run("Where", undefined)), "Closed")
      assert.include(yield* pool.stats, { workers: 0 })
    }))

  it("prints nothing when it closes", async () => {
    const { stderr, stdout } = await execute(process.execPath, [fixture("parent"), "close", isolation])
    assert.strictEqual(stdout + stderr, "")
  })

  it("does not keep an idle program alive, compiled or under tsx", async () => {
    const underTsx = ["--import", "tsx", `${root}/test/workers/fixtures/parent.ts`]
    await Promise.all([[fixture("parent")], underTsx].map(async (program) => {
      const { stdout } = await execute(process.execPath, [...program, "idle", isolation], { cwd: root })
      const place = JSON.parse(stdout)
      assert.isTrue(isolation === "process" ? place.pid !== place.parent : place.threadId > 0)
      await Effect.runPromise(eventually(() => !isAlive(place.pid)))
    }))
  })
})

describe("an interrupted task", () => {
  it.effect.each(["WaitInPromise", "WaitInPlainPromise"] as const)(
    "keeps its worker if it ends, and its permit until its promise has: %s",
    (task) =>
      Effect.gen(function*() {
        const dir = yield* tempDir
        const pool = yield* make({ queue: { size: 1, maxWait: "Infinity" } })
        const polite = yield* start(pool.run("Wait", { started: `${dir}/a` }))
        const pid = yield* pidIn(`${dir}/a`)
        yield* Fiber.interrupt(polite)

        const stubborn = yield* start(pool.run(task, { started: `${dir}/b`, until: `${dir}/go` }))
        yield* pidIn(`${dir}/b`)
        yield* Fiber.interrupt(stubborn)
        const next = yield* start(pool.run("Where", undefined))
        yield* pidIn(`${dir}/b.aborted`)
        assert.include(yield* pool.stats, { active: 1, abandoned: 1, queued: 1 })
        writeFileSync(`${dir}/go`, "")
        assert.strictEqual((yield* Fiber.join(next)).pid, pid)
      })
  )

  it.effect("loses its worker if a plain promise outlasts killAfter, but not for a fetch that aborts", () =>
    Effect.gen(function*() {
      const dir = yield* tempDir
      const pool = yield* make({ queue: { size: 1, maxWait: "Infinity" } })
      const { pid } = yield* pool.run("Where", undefined)

      let requests = 0
      const silent = createServer(() => requests++).listen(0, "127.0.0.1")
      yield* Effect.addFinalizer(() => Effect.sync(() => silent.close().closeAllConnections()))
      yield* eventually(() => silent.listening)
      const fetching = yield* start(pool.run("Fetch", `http://127.0.0.1:${(silent.address() as AddressInfo).port}`))
      yield* Effect.andThen(eventually(() => requests === 1), Fiber.interrupt(fetching))
      assert.strictEqual((yield* pool.run("Where", undefined)).pid, pid)

      const endless = yield* start(pool.run("WaitInPlainPromise", { started: `${dir}/a` }))
      yield* Effect.andThen(pidIn(`${dir}/a`), Fiber.interrupt(endless))
      yield* Effect.andThen(pidIn(`${dir}/a.aborted`), TestClock.adjust("1 second"))
      assert.notStrictEqual((yield* pool.run("Where", undefined)).pid, pid)
      assert.isFalse(isAlive(pid))
    }))

  it.effect("leaks no permit or worker, at whichever scheduler step it is interrupted", () =>
    Effect.gen(function*() {
      const pool = yield* make({ queue: { size: 1, maxWait: "Infinity" } })
      for (let steps = 0; steps < 40; steps++) {
        const call = yield* start(Effect.provideService(pool.run("Double", 1n), Scheduler.MaxOpsBeforeYield, 3))
        for (let i = 0; i < steps; i++) yield* Effect.yieldNow
        yield* Fiber.interrupt(call)
        assert.strictEqual(yield* pool.run("Double", BigInt(steps)), BigInt(steps * 2))
      }
      assert.include(yield* pool.stats, { active: 0, started: 1 })
    }))
})

describe("a worker process", () => {
  it.effect("that spins holds up no other, and dies with what it spawned when the scope closes", () =>
    Effect.gen(function*() {
      const dir = yield* tempDir
      const pids = yield* Effect.scoped(Effect.gen(function*() {
        const pool = yield* make({ size: 2, killAfter: "50 millis" })
        yield* start(pool.run("SpinBesideChild", { started: `${dir}/spin` }))
        const spinning = yield* pidIn(`${dir}/spin`)
        return [spinning, (yield* pool.run("Where", undefined)).pid]
      }))
      assert.deepStrictEqual(pids.map(isAlive), [false, false])
      const child = yield* pidIn(`${dir}/spin.child`)
      yield* eventually(() => !isAlive(child))
    }))

  it.effect("that spins dies with a parent that gets SIGKILL", () =>
    Effect.gen(function*() {
      const started = `${yield* tempDir}/spin`
      const parent = yield* node(fixture("parent"), "spin", started)
      const pids = [yield* pidIn(started), yield* pidIn(`${started}.child`)]
      assert.deepStrictEqual(pids.map(isAlive), [true, true])
      parent.kill("SIGKILL")
      yield* eventually(() => !pids.some(isAlive))
    }))

  it.effect("finishes its task through SIGTERM and a drain", () =>
    Effect.gen(function*() {
      const dir = yield* tempDir
      const pool = yield* make({ drain: "1 minute" })
      const call = yield* start(pool.run("Wait", { started: `${dir}/a`, until: `${dir}/go` }))
      const pid = yield* pidIn(`${dir}/a`)
      process.kill(pid, "SIGTERM")
      const drain = yield* start(pool.drain)
      writeFileSync(`${dir}/go`, "")
      assert.strictEqual((yield* Fiber.join(call)).pid, pid)
      yield* Fiber.join(drain)
      assert.isFalse(isAlive(pid))
    }))

  it.effect("that dies while idle is replaced, and fails no task", () =>
    observed(() =>
      Effect.gen(function*() {
        const pool = yield* make()
        process.kill((yield* pool.run("Where", undefined)).pid, "SIGKILL")
        yield* until(pool.stats, ({ lost }) => lost.Crashed === 1)
        process.kill((yield* pool.run("Where", undefined)).pid, "SIGKILL")
        yield* until(pool.stats, ({ started }) => started === 3)
        const lost = (yield* Metric.snapshot).find(({ attributes }) => attributes?.reason === "Crashed")
        assert.deepInclude(lost, { id: "workers.lost.total", state: { count: 2, incremental: true } })
      })
    ))

  it.effect("is started on demand, and stopped when idle above the minimum", () =>
    Effect.gen(function*() {
      const dir = yield* tempDir
      const pool = yield* make({ size: { min: 1, max: 2, idleTimeout: "50 millis" } })
      assert.include(yield* pool.stats, { workers: 1, limit: 2 })
      for (const n of [0, 1]) yield* start(pool.run("Wait", { started: `${dir}/${n}`, until: `${dir}/go` }))
      const pids = [yield* pidIn(`${dir}/0`), yield* pidIn(`${dir}/1`)]
      writeFileSync(`${dir}/go`, "")
      yield* until(pool.stats, ({ workers }) => workers === 1)
      assert.lengthOf(pids.filter(isAlive), 1)
    }))
})

describe("memory", () => {
  const leaks = [
    { isolation: "process", where: "heap", tasks: 24, heapLimitMb: 96 },
    { isolation: "thread", where: "heap", tasks: 24, heapLimitMb: 96 },
    { isolation: "process", where: "buffers", tasks: 30, memoryLimitMb: 200 },
    { isolation: "thread", where: "buffers", tasks: 30, memoryLimitMb: 200 }
  ] as const

  it.effect.each(leaks)(
    "that tasks keep in the $where of a $isolation fails none",
    ({ tasks, where, ...options }) =>
      observed(({ logs }) =>
        Effect.gen(function*() {
          const released = `${yield* tempDir}/released`
          const pool = yield* make({ ...options, killAfter: "30 seconds", env: { RELEASED: released } })
          // With no queue: a worker that is being replaced must not make the pool look full.
          yield* Effect.replicateEffect(pool.run("Keep", { megabytes: 4, where }), tasks)
          yield* pool.drain
          const { lost, recycled, started } = yield* pool.stats
          assert.deepStrictEqual(lost, { Killed: 0, Crashed: 0, OutOfMemory: 0, StartFailed: 0 })
          assert.include([2, 3, 4], started)
          assert.include([started - 1, started], recycled)
          assert.isAtLeast(readFileSync(released, "utf8").length, started, "each worker ran its finalizers")
          assert.match(logs.join("\n"), /^Warn .* is replacing a worker .*$/)
        })
      )
  )

  it.effect.each(["process", "thread"] as const)(
    "that is garbage, or that the Layer loaded, keeps a %s",
    (isolation) =>
      Effect.gen(function*() {
        const pool = yield* make({ isolation, heapLimitMb: 128, env: { LOAD_MB: "60" } })
        for (const where of ["heap", "buffers"] as const) {
          yield* Effect.replicateEffect(pool.run("Discard", { megabytes: 30, where }), 5)
        }
        assert.include(yield* pool.stats, { started: 1, recycled: 0 })
      })
  )

  it.effect("that leaks slowly fails no task that needs most of the heap", () =>
    Effect.gen(function*() {
      const pool = yield* make({ heapLimitMb: 128 })
      for (let task = 0; task < 10; task++) {
        yield* pool.run("Keep", { megabytes: 4, where: "heap" })
        yield* pool.run("Discard", { megabytes: 84, where: "heap" })
      }
      assert.isAbove((yield* pool.stats).recycled, 0)
    }))

  it.effect("in Buffers is bounded by default, also while the task blocks its event loop", () =>
    Effect.gen(function*() {
      const pool = yield* make({ heapLimitMb: 64 })
      const error = yield* Effect.flip(pool.run("KeepAndSpin", { megabytes: 300, where: "buffers" }))
      assert.deepStrictEqual(yield* reasonOf(Effect.fail(error)), {
        _tag: "OutOfMemory",
        heapLimitMb: 64,
        memoryLimitMb: 288
      })
      assert.include(error.message, "it ran out of memory at its memoryLimitMb of 288")
      assert.strictEqual(yield* pool.run("Double", 1n), 2n)
    }))

  it.effect("that a worker needs to start is bounded too", () =>
    Effect.gen(function*() {
      const error = yield* Effect.flip(make({ memoryLimitMb: 128, env: { LOAD_MB: "100", HANG: "" } }))
      assert.include(error.message, "could not start a worker: it ran out of memory at its memoryLimitMb of 128")
    }))

  it("limits are not lifted by the parent's flags, which still hold for its own threads", async () => {
    const percentage = process.allowedNodeEnvironmentFlags.has("--max-old-space-size-percentage")
      ? `--max-old-space-size-percentage=75 "--max_old_space_size_percentage" 75`
      : ""
    const NODE_OPTIONS = `${percentage} --title="a  \\"title\\"" --max-semi-space-size=16`
    const { stdout } = await execute(process.execPath, ["--max-old-space-size=6000", fixture("parent"), "flags"], {
      env: { ...process.env, NODE_OPTIONS }
    })
    const { inProcess, inThread, ownThreadMb, parentMb } = JSON.parse(stdout)
    // V8 reports the limit with the young generation, three semi-spaces, on top.
    assert.deepStrictEqual(inProcess, { heapMb: 64 + 3 * 8, title: `a  "title"` })
    assert.strictEqual(inThread.heapMb, 64 + 3 * 16)
    assert.isAtLeast(ownThreadMb, parentMb)
  })

  it.effect("limits are not lifted by the pool's own execArgv or env", () =>
    Effect.gen(function*() {
      const execArgv = ["--max-heap-size=4000", "--max_old_space_size=4000"]
      const pool = yield* make({ heapLimitMb: 64, execArgv, env: { NODE_OPTIONS: "--max-semi-space-size=256" } })
      assert.strictEqual((yield* pool.run("Flags", undefined)).heapMb, 64 + 3 * 8)
    }))
})

describe("make", () => {
  it.effect("fails for an entry that hangs or never serves, and leaves nothing behind", () =>
    observed(() =>
      Effect.gen(function*() {
        const hung = yield* Effect.flip(make({ env: { HANG: "" }, startTimeout: "100 millis" }))
        assert.include(hung.message, "it was not ready after 100ms")
        const silent = yield* Effect.flip(make({ entry: fixture("tasks") }))
        assert.include(silent.message, "Its entry must call WorkerPool.serve")
        assert.deepStrictEqual((yield* Status.snapshot).compartments, [])
      })
    ))

  it.effect("names a bad option and what is allowed", () =>
    Effect.gen(function*() {
      const cases: Array<[object, string]> = [
        [{ size: 0 }, "size: expected a whole number from 1 to 1,024"],
        [{ size: { min: 3, max: 2 } }, "size.max: expected no less than min (3)"],
        [{ entry: "./entry.js" }, "entry: expected the file URL or absolute path of a file that exists"],
        [{ entry: fixture("missing") }, "entry: expected the file URL"],
        [{ entry: `${fixture("entry")}/under-a-file` }, "entry: expected the file URL"],
        [{ isolation: "fiber" }, `isolation: expected "process" or "thread"`],
        [{ heapLimitMb: 1 }, "heapLimitMb: expected a whole number from 32"],
        [{ memoryLimitMb: 64 }, "memoryLimitMb: expected a whole number from 128"],
        [{ killAfter: "Infinity" }, "killAfter: expected a duration that is finite"],
        [{ limit: 2 }, "limit:"]
      ]
      for (const [options, message] of cases) assert.include(yield* defectOf(make(options)), message)
      const streams = RpcGroup.make(Rpc.make("Rows", { success: Schema.Int, stream: true }))
      const pool = WorkerPool.make(streams, { name: "pool", entry: fixture("entry"), size: 1 })
      assert.include(yield* defectOf(pool), `Task "Rows" is a stream`)
    }))
})
