import { assert, describe, it } from "@effect/vitest"
import { Effect } from "effect"
import { type Flow, type ModelLoop, modelWithShedder, p99, refused, served } from "./model.ts"

// Times here are those of a model of the event loop, and the same in every run.

/** Each takes 10 ms of the loop, which can so serve 100 a second. `p99` is the most that overload may make of that. */
const handlers = {
  "that never wait": { work: (loop: ModelLoop) => loop.burn(10), goodput: 95, p99: 25, onset: 250 },
  "that work after some I/O": {
    work: (loop: ModelLoop) => Effect.delay(loop.burn(10), 20),
    goodput: 75,
    p99: 130,
    onset: 350
  }
}

describe.each(Object.entries(handlers))("with handlers %s", (_, handler) => {
  describe.each(["open", "new"] as const)("on %s connections", (connections) => {
    const serve = (flows: ReadonlyArray<Flow>, beside?: (loop: ModelLoop) => Effect.Effect<void>) => {
      const { loop, shedder } = modelWithShedder()
      if (beside !== undefined) loop.fork(beside(loop))
      return loop.serve(flows, shedder(handler.work(loop)), connections)
    }

    it("three times the capacity keeps the loop busy and the waits short", () => {
      const calls = serve([{ perSecond: 300, until: 4000 }]).filter(({ due }) => due > 1000)
      assert.isAtLeast(served(calls).length / 3, handler.goodput)
      assert.isAtMost(p99(calls), handler.p99)
    })

    it("shedding begins soon after the overload, and ends with it", () => {
      const calls = serve([{ perSecond: 60, until: 5000 }, { perSecond: 240, from: 500, until: 2000 }])
      const times = refused(calls).map(({ endedAt }) => endedAt)
      assert.isAbove(Math.min(...times), 500)
      assert.isBelow(Math.min(...times), 500 + handler.onset)
      assert.isBelow(Math.max(...times), 2000 + 500)
    })

    it("nothing is refused at 60% of the capacity", () => {
      assert.isEmpty(refused(serve([{ perSecond: 60, until: 15_000 }])))
    })

    it("a burst is served whole", () => {
      assert.isEmpty(refused(serve([{ perSecond: 30, until: 3000 }, { count: 200, from: 500 }])))
    })

    it("one long pause is not overload", () => {
      const calls = serve([{ perSecond: 60, until: 5000 }], (loop) => Effect.delay(loop.burn(1000), 500))
      assert.isEmpty(refused(calls))
    })

    it.each(
      [
        ["of low priority", { priority: "low" }, { priority: "high" }],
        ["from one key", { key: "flood" }, (index: number) => ({ key: index % 5 })]
      ] as const
    )("a twelvefold flood %s costs the others nothing", (_, claim, others) => {
      const flood = { perSecond: 1200, from: 500, until: 2500, claim }
      const calls = serve([flood, { perSecond: 50, until: 2500, claim: others }])
      assert.isAbove(refused(calls).length, 2000)
      assert.isEmpty(refused(calls).filter(({ flow }) => flow !== flood))
    })
  })
})

const serve = (flows: ReadonlyArray<Flow>, millis: number) => {
  const { loop, shedder } = modelWithShedder()
  return loop.serve(flows, shedder(loop.burn(millis)))
}

it("high priority is shed too if it is too much by itself", () => {
  const calls = serve(
    [{ perSecond: 300, until: 3000, claim: { priority: "high" } }, { perSecond: 20, until: 3000 }],
    10
  )
  assert.isAtMost(p99(calls.filter(({ claim, due }) => claim.priority === "high" && due > 1000)), 40)
})

it("two keys that flood alike share what is left", () => {
  const calls = served(serve([{ perSecond: 600, until: 3000, claim: (index) => ({ key: index % 2 }) }], 10))
  assert.closeTo(calls.filter(({ claim }) => claim.key === 0).length / calls.length, 0.5, 0.1)
})

it("a heavy key is found among more keys than are remembered", () => {
  const flood = { perSecond: 6000, until: 1000, claim: { key: "flood" } }
  const calls = serve([flood, { perSecond: 2500, until: 1000, claim: (key) => ({ key }) }], 0.1)
  assert.isNotEmpty(refused(calls))
  assert.isEmpty(refused(calls).filter(({ flow }) => flow !== flood))
})

it("waves that add up to overload are shed, and the loop is kept busy between them", () => {
  const waves = Array.from({ length: 60 }, (_, index) => ({ count: 15, from: 50 * index }))
  const calls = serve(waves, 10).filter(({ due }) => due >= 1000)
  assert.isAtLeast(served(calls).length / 2, 85)
  assert.isAtMost(p99(calls), 80)
})

it("no more than 10,000 calls wait, and low priority makes room", () => {
  const { loop, shedder } = modelWithShedder()
  let longest = 0
  const calls = loop.serve(
    [{ count: 10_100, claim: { priority: "low" } }, { count: 50, claim: { priority: "high" } }],
    shedder(Effect.map(shedder.stats, ({ queued }) => longest = Math.max(longest, queued)))
  )
  assert.closeTo(longest, 9990, 10)
  assert.isNotEmpty(refused(calls))
  assert.isTrue(refused(calls).every(({ claim }) => claim.priority === "low"))
})

it.each([
  ["half of the loop", 20, 20],
  ["all of the loop", 30, 0]
])("a batch job that takes %s gets no cheap call refused", (_, work, rest) => {
  const { loop, shedder } = modelWithShedder()
  const chunk = Effect.andThen(loop.burn(work), rest > 0 ? Effect.sleep(rest) : Effect.yieldNow)
  loop.fork(Effect.repeat(chunk, { while: () => loop.now < 3000 }))
  const calls = loop.serve([{ perSecond: 300, until: 3000 }], shedder(Effect.sleep(5)))
  assert.lengthOf(refused(calls), 0)
})

it("calls that stay open hold nobody back, and keep no timer of the shedder's running", () => {
  const { loop, shedder } = modelWithShedder()
  const streams = { count: 500 }
  const calls = loop.serve(
    [streams, { perSecond: 300, from: 100, until: 3000 }],
    ({ flow }) => shedder(flow === streams ? Effect.never : Effect.delay(loop.burn(10), 20))
  )
  assert.isAtLeast(served(calls).length / 3, 75)
  assert.isBelow(loop.now, 6000)
})

it("calls are still served when refusing the others could fill the loop", () => {
  const calls = serve([{ perSecond: 16_000, until: 1000 }], 1)
  assert.isAbove(served(calls).filter(({ due }) => due > 500).length, 50)
})

it("a hundred connections that are slow to accept are a burst, and are served whole", () => {
  const { loop, shedder } = modelWithShedder()
  loop.readMillis = 3
  assert.isEmpty(refused(loop.serve([{ count: 100 }], shedder(loop.burn(0.1)), "new")))
})
