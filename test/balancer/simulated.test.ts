import { assert, it } from "@effect/vitest"
import { Effect } from "effect"
import { oneSick } from "../../bench/balancer/oneSick.ts"

// Most calls are lost as the member falls sick, so a short run has to keep to the count that a minute is allowed.
const short = { millis: 50, seconds: 8, seed: 1 }

it.effect("one member of 11 that turns slow costs fewer than 30 calls, and no more than under peak EWMA", () =>
  Effect.gen(function*() {
    const ours = yield* oneSick({ ...short, sickness: "takes 2 s", contender: "Balancer" })
    const theirs = yield* oneSick({ ...short, sickness: "takes 2 s", contender: "Peak EWMA" })
    assert.isAbove(ours.arrived, 7500)
    assert.isBelow(ours.arrived - ours.succeeded, 30)
    assert.isAtMost(ours.failed, theirs.failed)
  }))

it.effect("one that fails at once costs at most half of what it does under round robin", () =>
  Effect.gen(function*() {
    const ours = yield* oneSick({ ...short, sickness: "fails at once", contender: "Balancer" })
    const theirs = yield* oneSick({ ...short, sickness: "fails at once", contender: "Round robin" })
    assert.isAtMost(ours.arrived - ours.succeeded, theirs.failed / 2)
  }))
