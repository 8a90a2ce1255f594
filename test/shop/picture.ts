// Takes docs/dashboard.png during the shop's incident: npm run shop:picture
import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import { Effect } from "effect"
import { setTimeout } from "node:timers/promises"
import { launch } from "../chromium.ts"
import { startShop } from "./process.ts"

Effect.gen(function*() {
  const shop = yield* startShop({ DELIVERY_TIMEOUT: "250 millis", DELIVERY_DEADLINE: "300 millis" })
  // Text with no coloured edges makes a much smaller file.
  const chromium = yield* Effect.acquireRelease(
    Effect.promise(() => launch("--disable-lcd-text")),
    (it) => Effect.promise(() => it.close())
  )
  yield* Effect.promise(async () => {
    const page = await chromium.newPage({ viewport: { width: 1320, height: 1000 } })
    await page.goto(shop.url)
    await page.getByRole("button", { name: "Send healthy traffic" }).click()
    await setTimeout(30_000)
    await page.getByRole("button", { name: "Start the incident" }).click()
    await setTimeout(16_000)
    await page.goto(`${shop.url}/resilience`)
    await page.locator("article.degraded canvas").first().waitFor()
    await setTimeout(500)
    const firstRow = (await page.locator("article").nth(3).boundingBox())!.y - 1
    await page.screenshot({ path: "docs/dashboard.png", clip: { x: 0, y: 0, width: 1320, height: firstRow } })
  })
}).pipe(Effect.scoped, NodeRuntime.runMain)
