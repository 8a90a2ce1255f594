import { assert, it } from "@effect/vitest"
import { Effect } from "effect"
import * as Http from "node:http"
import { startProvider } from "../../examples/shop/demo/provider.ts"
import { keepAliveLoad, outcomeOf } from "../http/shutdown/support.ts"
import { eventually, upstream } from "../http/support.ts"
import { startShop } from "./process.ts"

/** Takes turns among the members that passed one of their last two probes, over connections that it keeps alive. It never retries. */
const startBalancer = Effect.fnUntraced(function*(urls: ReadonlyArray<string>) {
  const members = urls.map((url) => ({ url, failedProbes: 0, answered: 0 }))
  const agent = new Http.Agent({ keepAlive: true, timeout: 4000 })
  yield* Effect.addFinalizer(() => Effect.sync(() => agent.destroy()))
  for (const member of members) {
    const probe = Effect.promise(async () => {
      member.failedProbes = await outcomeOf(`${member.url}/ready`) === 200 ? 0 : member.failedProbes + 1
    })
    yield* Effect.forkScoped(Effect.forever(Effect.delay(probe, 250)))
  }
  const { url } = yield* upstream((response, number, { method, url: path }) => {
    const ready = members.filter((member) => member.failedProbes < 2)
    if (ready.length === 0) return response.writeHead(503).end()
    const member = ready[number % ready.length]
    return Http.request(member.url + path, { method, agent }, (answer) => {
      member.answered++
      answer.on("error", () => response.destroy()).pipe(response.writeHead(answer.statusCode!))
    }).on("error", () => response.destroy()).end()
  })
  return { url, members }
})

it.live("a rolling restart of two shops under load fails no request", () =>
  Effect.gen(function*() {
    const provider = yield* startProvider(20)
    // The limits are low, so that requests are queued whenever a signal comes.
    const env = {
      PROVIDER_URL: provider.url,
      SHUTDOWN_DELAY: "2 seconds",
      OPERATIONS_BULKHEAD_LIMIT: "8",
      OPERATIONS_BULKHEAD_PER_KEY_LIMIT: "4",
      OPERATIONS_BULKHEAD_QUEUE_MAX_WAIT: "10 minutes"
    }
    const shops = yield* Effect.all([startShop(env), startShop(env)], { concurrency: 2 })
    const balancer = yield* startBalancer(shops.map(({ url }) => url))
    const requests = [["GET", "/estimates/p1"], ["POST", "/checkout/p1"], ["GET", "/accounts/1"]]
    const load = yield* keepAliveLoad(24, (client) => [requests[client % 3][0], balancer.url + requests[client % 3][1]])

    for (const [index, shop] of shops.entries()) {
      const member = balancer.members[index]
      yield* eventually(() => member.answered >= 30)
      yield* shop.signal("SIGTERM")
      assert.strictEqual(yield* shop.exitCode, 0, shop.running.output)
      member.answered = 0
      yield* startShop({ ...env, PORT: new URL(shop.url).port })
      yield* eventually(() => member.answered >= 30)
    }
    yield* load.stop
    assert.deepStrictEqual(Object.keys(load.outcomes), ["200"], JSON.stringify(load.outcomes))
  }))
