import { Effect, Random } from "effect"
import type { ServerResponse } from "node:http"
import { connect } from "node:net"
import { Delivery } from "../../examples/shop/policies.ts"
import type { Shop } from "./inProcess.ts"

/** Above what the requests in flight and the compiler's own work add between two readings of the heap. */
export const MAX_GROWTH_BYTES = 6 * 2 ** 20

/** All that a client who waits for the answer may get. */
export const EXPECTED_STATUSES = [200, 502, 503, 504]

/** A breaker that stayed open would spare the shop from the provider's faults. */
export const ExposedDelivery = Delivery.layerWith({ breaker: { openFor: "200 millis" } })

const faults: ReadonlyArray<(response: ServerResponse) => unknown> = [
  (response) => response.socket?.resetAndDestroy(),
  () => "hangs",
  (response) => {
    const drip = setInterval(() => response.write(" "), 20)
    response.on("close", () => clearInterval(drip))
  }
]

/** Sends a request, reads none of the answer, and hangs up after `millis`. */
const hangUp = (url: string, path: string, tenant: string, millis: number) =>
  Effect.acquireUseRelease(
    Effect.sync(() => {
      const socket = connect(Number(new URL(url).port), "127.0.0.1").on("error", () => {}).pause()
      socket.write(`GET ${path} HTTP/1.1\r\nhost: shop\r\nx-tenant: ${tenant}\r\n\r\n`)
      return socket
    }),
    () => Effect.sleep(millis),
    (socket) => Effect.sync(() => socket.destroy())
  )

/**
 * Makes the provider reset, hang and drip. `flood` is one request from one of three tenants, a fifth of which hang up
 * unread. `regular` is one from a fourth tenant, who shops as usual.
 */
export const makeStorm = Effect.fnUntraced(function*(shop: Shop) {
  const counts = { flood: 0, hungUp: 0, faults: 0, regular: 0, regularOk: 0 }
  const statuses = new Set<number>()
  const random = yield* Random.Random
  const pick = <A>(choices: ReadonlyArray<A>) => choices[Math.floor(random.nextDoubleUnsafe() * choices.length)]
  shop.provider.onRequest = (response) => {
    const fault = pick([...faults, undefined])
    if (fault !== undefined) counts.faults++
    fault?.(response)
    return fault !== undefined
  }
  const flood = Effect.suspend(() => {
    counts.flood++
    const tenant = pick(["a", "b", "c"])
    const path = pick(["/products/p1", "/estimates/p1", "/accounts/1"])
    const roll = random.nextDoubleUnsafe()
    if (roll >= 0.2) return Effect.map(shop.get(path, tenant), ({ status }) => void statuses.add(status))
    counts.hungUp++
    return roll < 0.02
      ? hangUp(shop.url, "/catalog.csv", tenant, 1500)
      : hangUp(shop.url, path, tenant, pick([0, 20, 300]))
  })
  const regular = Effect.gen(function*() {
    counts.regular++
    const { status } = yield* shop.get(pick(["/products/p1", "/accounts/1", "/status"]), "regular")
    if (status === 200) counts.regularOk++
  })
  return { counts, statuses, flood, regular }
})
