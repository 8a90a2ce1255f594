// npm run example:llm
import { NodeRuntime } from "@effect/platform-node"
import { Effect } from "effect"
import { makePeer } from "./peer.ts"
import { flood, ours, outage } from "./scenes.ts"

const WINDOW = 10_000
const WINDOWS = 3

const claim = (holds: boolean, text: string): void => {
  console.log(`${holds ? "ok    " : "FAILED"} ${text}`)
  if (!holds) process.exitCode = 1
}

const row = (name: string, { noisy, quiet, throttled, tokenUse }: Effect.Success<ReturnType<typeof flood>>) => [name, {
  "token quota used": `${(tokenUse * 100).toFixed(1)}%`,
  "429s": throttled,
  "quiet tenant served": `${quiet.served} of ${quiet.asked}`,
  "noisy tenant served": `${noisy.served} of ${noisy.asked}`
}]

const program = Effect.gen(function*() {
  console.log("The primary provider goes down in the middle of an answer, and comes back.")
  const { cut, during, repeated, wentBack } = yield* outage(1500)
  claim(
    during.failedOver > 0 && during.served === during.asked,
    `${during.served} of ${during.asked} calls in the outage were served, ${during.failedOver} by failing over before the first token`
  )
  claim(
    !cut.succeeded && cut.text !== "",
    `The answer that was cut after ${JSON.stringify(cut.text)} ended in an error`
  )
  claim(repeated === 0, `Answers with repeated text: ${repeated}`)
  claim(wentBack, "Calls went back to the primary")

  console.log(
    `\nA noisy tenant asks for twice the quotas, for ${
      WINDOWS * WINDOW / 1000
    } seconds. Each contender has its own providers.`
  )
  const [gateway, bucket, fixed] = yield* Effect.forEach(
    [ours, makePeer("token-bucket"), makePeer("fixed-window")],
    (contender) => flood(contender, WINDOW, WINDOWS),
    { concurrency: "unbounded" }
  )
  console.table(Object.fromEntries([
    row("effect-bulkhead", gateway),
    row("withRateLimiter, token bucket", bucket),
    row("withRateLimiter, fixed window", fixed)
  ]))
  claim(gateway.tokenUse >= 0.95, "At least 95% of the token quota was used")
  claim(
    gateway.throttled <= Math.min(bucket.throttled, fixed.throttled) / 2,
    "At most half the 429s of the better limiter"
  )
  claim(gateway.quiet.served === gateway.quiet.asked, "The quiet tenant was served every time")
})

NodeRuntime.runMain(Effect.timeout(program, "55 seconds"))
