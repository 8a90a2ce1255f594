// What the dashboard costs with 1,000 dependencies, all of which have had calls since the last reading.
import * as NodeHttpServer from "@effect/platform-node/NodeHttpServer"
import { Context, Effect, Layer, ManagedRuntime } from "effect"
import { Dependency } from "effect-bulkhead"
import { Dashboard, StatusRoute } from "effect-bulkhead/http"
import { HttpRouter, HttpServer } from "effect/http"
import { createServer } from "node:http"
import { setTimeout } from "node:timers/promises"
import { History } from "../../src/http/internal/dashboard/History.ts"
import { registryOf, trafficOf } from "../../src/internal/extension/telemetry.ts"
import { launch } from "../../test/chromium.ts"
import type { Case, Trial } from "../harness/suite.ts"

const start = async () => {
  const all = Array.from({ length: 1000 }, (_, index) => {
    const options = { timeout: "1 second", bulkhead: { limit: 8 }, breaker: {} } as const
    return class Each extends Dependency.Service<Each>()(`d${index}`, options) {}
  })
  const runtime = ManagedRuntime.make(
    HttpRouter.serve(Layer.merge(Dashboard.layer(), StatusRoute.layer()), {
      disableLogger: true,
      disableListenLog: true
    })
      .pipe(
        Layer.provideMerge(NodeHttpServer.layer(createServer, { host: "127.0.0.1", port: 0 })),
        Layer.provideMerge(Layer.mergeAll(all[0].layer, ...all.slice(1).map(({ layer }) => layer)))
      )
  )
  const context = await runtime.context()
  return {
    context,
    url: HttpServer.formatAddress(Context.get(context, HttpServer.HttpServer).address),
    callAll: () => runtime.runPromise(Effect.forEach(all, (each) => each.protect(Effect.void))),
    close: () => runtime.dispose()
  }
}

const millisOf = async (run: () => unknown): Promise<number> => {
  const before = performance.now()
  await run()
  return performance.now() - before
}

const poll = (path: string) => async (): Promise<Trial> => {
  const { callAll, close, url } = await start()
  const measure = async () => {
    await callAll()
    // Until the snapshot that viewers share is too old.
    await setTimeout(1000)
    return millisOf(async () => (await fetch(url + path)).arrayBuffer())
  }
  return { measure, close }
}

const reading = async (): Promise<Trial> => {
  const { callAll, close, context } = await start()
  const history = new History()
  const record = () => history.record(trafficOf(registryOf(context)), Date.now(), performance.now())
  return { measure: () => callAll().then(() => millisOf(record)), close }
}

const refresh = async (): Promise<Trial> => {
  const { callAll, close, url } = await start()
  const browser = await launch()
  const page = await browser.newPage({ viewport: { width: 1920, height: 1080 } })
  const session = await page.context().newCDPSession(page)
  await session.send("Performance.enable", { timeDomain: "threadTicks" })
  await page.goto(`${url}/resilience`)
  const busy = async () =>
    (await session.send("Performance.getMetrics")).metrics.find(({ name }) => name === "TaskDuration")!.value * 1000
  const measure = async () => {
    await callAll()
    const before = await busy()
    await page.waitForEvent("requestfinished")
    await setTimeout(1000)
    return await busy() - before
  }
  return { measure, close: () => browser.close().then(close) }
}

export const cases: ReadonlyArray<Case> = [
  {
    name: "One poll",
    unit: "ms",
    contenders: { dashboard: poll("/resilience?part=view"), "status route": poll("/status") }
  },
  { name: "Keeping history, every 2 seconds", unit: "ms", contenders: { dashboard: reading } },
  { name: "One refresh in Chromium", unit: "ms of its main thread", contenders: { dashboard: refresh } }
]
