import { afterAll, assert, beforeAll, it } from "@effect/vitest"
import { Effect, Exit, Layer, Scope } from "effect"
import { Dashboard } from "effect-bulkhead/http"
import { HttpRouter } from "effect/http"
import { TestClock } from "effect/testing"
import { mkdtempSync, rmSync, symlinkSync } from "node:fs"
import * as Http from "node:http"
import type { AddressInfo } from "node:net"
import { tmpdir } from "node:os"
import { join } from "node:path"
import type { Browser, BrowserContextOptions, Page } from "playwright-core"
import { launch } from "../../chromium.ts"
import { execute, root } from "../../installed.ts"
import { optionOf } from "../../live/support.ts"
import { startShop } from "../../shop/process.ts"
import { observed } from "../../support.ts"
import { startServer } from "../shutdown/support.ts"
import { eventually, serve, upstream } from "../support.ts"
import { dependency, describeWithChromium } from "./support.ts"
import { HOSTILE, zoo } from "./zoo.ts"

describeWithChromium("the dashboard in a browser", () => {
  let browser: Browser
  // To a name other than localhost, over plain HTTP, a browser sends no Sec-Fetch-Site.
  beforeAll(async () =>
    void (browser = await launch("--host-resolver-rules=MAP *.test 127.0.0.1", "--no-proxy-server"))
  )
  afterAll(() => browser.close())

  /** `complaints` has each error of the page's, and each breach of its Content-Security-Policy. */
  const visit = Effect.fnUntraced(function*(url: string, options?: BrowserContextOptions) {
    const page = yield* Effect.acquireRelease(
      Effect.promise(() => browser.newPage(options)),
      (page) => Effect.promise(() => page.close())
    )
    const [complaints, origins] = [[] as Array<string>, new Set<string>()]
    page.setDefaultTimeout(0)
    page.on("pageerror", (error) => complaints.push(String(error)))
    page.on("console", (line) => /Content.Security.Policy/.test(line.text()) && complaints.push(line.text()))
    page.on("request", (request) => origins.add(new URL(request.url()).origin))
    yield* Effect.promise(() => page.goto(url))
    return { page, complaints, origins, act: (steps: () => Promise<unknown>) => Effect.promise(steps) }
  })

  const cardOf = (page: Page, name: string) => page.getByRole("article", { name, exact: true })
  const press = (page: Page, name: string) => page.getByRole("button", { name, exact: true }).click()

  /** The page polls at once when it comes back into view. */
  const refresh = (page: Page) =>
    Promise.all([
      page.waitForEvent("requestfinished"),
      page.evaluate(`document.dispatchEvent(new Event("visibilitychange"))`)
    ])

  const set = async (page: Page, option: string, value: string) => {
    await page.getByLabel(option, { exact: true }).fill(value)
    await page.keyboard.press("Enter")
  }

  it.live("it shows the shop's incident first, its controls work, and it does not hold up the shutdown", () =>
    Effect.gen(function*() {
      const limits = { DELIVERY_TIMEOUT: "100 millis", DELIVERY_BREAKER_OPEN_FOR: "10 minutes" }
      const shop = yield* startShop({ ...limits, SHUTDOWN_DELAY: "0 seconds" })
      const { act, complaints, origins, page } = yield* visit(shop.url)
      const delivery = cardOf(page, "delivery")
      const shows = (text: string | RegExp) => delivery.getByText(text).first().waitFor()
      yield* act(async () => {
        await press(page, "Start the incident")
        await page.getByText("The provider is slow").waitFor()
        await page.goto(`${shop.url}/resilience`)
        await shows("the circuit breaker is open")
        await shows(/TimeoutError/)
        await delivery.locator("canvas").first().waitFor()
        assert.strictEqual(await page.locator("article h2").first().textContent(), "delivery")
        assert.include(await page.title(), "1 degraded")

        await delivery.getByRole("button").click()
        await page.getByLabel("bulkhead.limit").fill("1")
        await refresh(page)
        await page.keyboard.type("x")
        await page.keyboard.press("Enter")
        await page.getByText(/expected a whole number.*"1x"/).waitFor()
        await page.getByLabel("A change lasts").selectOption("5 minutes")
        await set(page, "bulkhead.limit", "12")
        await shows(/bulkhead.limit = 12, .*min left/)
        await shows("of 12 held")
        await press(page, "Force the breaker open")
        await shows("was forced open")
        await page.getByLabel("mode", { exact: true }).selectOption("observe")
        await page.locator("form", { has: page.getByLabel("mode", { exact: true }) }).getByRole("button").click()
        await shows("would have refused")
        await page.getByText("The mode is observe, so no limit").waitFor()
        await set(page, "timeout", "500")
        await page.getByText("timeout is 500 ms for 5 minutes").waitFor()
        await press(page, "Reset the breaker")
        await delivery.getByText("was forced open").waitFor({ state: "detached" })
        await press(page, "Take back all changes")
        await shows("of 8 held")
        await fetch(`${shop.url}/demo/traffic/0`, { method: "PUT" })
      })
      shop.running.child.kill("SIGTERM")
      yield* eventually(() => shop.running.ended)
      assert.strictEqual(shop.running.child.exitCode, 0)
      yield* act(() => page.getByRole("alert").getByText("Not live since").waitFor())
      assert.deepStrictEqual([complaints, [...origins]], [[], [shop.url]])
    }))

  it.effect("every sort of compartment fits a phone, and hostile text stays text", () =>
    observed(() =>
      Effect.gen(function*() {
        const url = yield* serve(Dashboard.layer({ authorize: () => true }))
        yield* zoo
        const phone = { viewport: { width: 360, height: 740 }, colorScheme: "dark" } as const
        const { act, complaints, page } = yield* visit(`${url}/resilience`, phone)
        const textOf = async (name: string) => (await cardOf(page, name).textContent())!.replaceAll("\u00a0", " ")
        yield* act(async () => {
          const first = page.locator("article").first()
          await first.locator("canvas").first().hover()
          for (const part of ["h2", "p.muted", "dd bdi", ".error", "td bdi"]) {
            assert.include(await first.locator(part).first().textContent(), HOSTILE)
          }
          assert.match((await first.textContent())!, /degraded.*Since .*3 abandoned \(3 stuck\)/)
          assert.match(await textOf("search"), /Of 32 calls it would have refused 16 \(50%\).*Recommended: limit 5/)
          assert.match(await textOf("llm"), /tokens: 60,000 in 1 min · running at \d+%.*not shedding.*level 0.25/)
          assert.match(await textOf("payments"), /Fleet permits: \d of 20/)
          assert.include(await textOf("replicas"), "2 of 2 well")
          assert.include(await textOf("replicas/a"), "Member")
          assert.include(await textOf("__proto__"), "0 of 1 held")
          assert.strictEqual(await page.evaluate("document.documentElement.scrollWidth"), 360)

          await first.getByText("Options", { exact: true }).click()
          await first.getByRole("button").click()
          await set(page, "bulkhead.limit", HOSTILE)
          await page.getByText("expected a whole number").waitFor()
          await set(page, "bulkhead.limit", "4")
          await first.getByText("of 4 held").waitFor()
          assert.isTrue(await first.locator("details table").isVisible())
          await press(page, "Close")
          await page.getByLabel("Filter by name").fill("replicas/")
          await page.locator("article").nth(2).waitFor({ state: "detached" })
          assert.deepStrictEqual(await page.evaluate("[window.ran, document.images.length]"), [undefined, 0])
        })
        assert.deepStrictEqual(complaints, [])
      })
    ))

  it.effect("a card says why its calls were refused, or that something it calls refused them", () =>
    observed(() =>
      Effect.gen(function*() {
        const url = yield* serve(Dashboard.layer())
        const api = yield* dependency("api", { timeout: "1 second" })
        const db = yield* dependency("db", { bulkhead: { limit: 1 } })
        yield* Effect.forkChild(db.protect(Effect.never), { startImmediately: true })
        yield* TestClock.adjust("2 seconds")
        yield* Effect.flip(api.protect(db.protect(Effect.void)))
        yield* TestClock.adjust("2 seconds")
        const { act, page } = yield* visit(`${url}/resilience`)
        yield* act(async () => {
          assert.match((await cardOf(page, "db").textContent())!, /Refused so far1.with no free permit/)
          assert.include(await cardOf(page, "api").textContent(), "look at what it calls")
        })
      })
    ))

  it.effect("it works by Basic auth behind a proxy, and another origin can neither change it nor frame it", () =>
    observed(() =>
      Effect.gen(function*() {
        const db = yield* dependency("db", { bulkhead: { limit: 4 } })
        const login = { username: "oncall", password: "pässword" }
        const url = yield* serve(Layer.merge(
          Dashboard.layer({ authorize: Dashboard.basicAuth(login) }),
          HttpRouter.cors({ allowedOrigins: [], credentials: true })
        ))
        yield* db.protect(Effect.void)
        yield* TestClock.adjust("2 seconds")
        const proxy = Http.createServer((request, response) => {
          const { host: _, ...headers } = request.headers
          const target = url + request.url!.replace("/ops/shop/", "/resilience")
          request.pipe(
            Http.request(target, { method: request.method, headers, agent: false }, (answer) => {
              answer.pipe(response.writeHead(answer.statusCode!, answer.headers))
            }).on("error", () => response.destroy())
          )
        })
        yield* Effect.acquireRelease(
          Effect.callback<void>((resume) => void proxy.listen(0, "127.0.0.1", () => resume(Effect.void))),
          () => Effect.sync(() => proxy.close().closeAllConnections())
        )
        const address = `http://ops.test:${(proxy.address() as AddressInfo).port}/ops/shop/`
        const { act, complaints, page } = yield* visit(address, { httpCredentials: login })
        yield* act(async () => {
          await page.locator("canvas").first().waitFor()
          await press(page, "Change…")
          await set(page, "bulkhead.limit", "5")
          await page.getByText("of 5 held").waitFor()
        })
        assert.deepStrictEqual(complaints, [])

        const other = yield* upstream((response) =>
          response.setHeader("content-type", "text/html").end(`<iframe src="${address}"></iframe>`)
        )
        yield* act(async () => {
          await page.goto(other.url.replace("127.0.0.1", "ops.test"))
          assert.strictEqual(await page.frames()[1].locator("article").count(), 0)
          await page.evaluate((address) => {
            const body = JSON.stringify({ action: "clear", name: "db" })
            const init = { method: "POST", body, headers: { "content-type": "application/json" } }
            return Promise.allSettled(
              (["cors", "no-cors"] as const).map((mode) => fetch(address, { ...init, mode, credentials: "include" }))
            )
          }, address)
        })
        assert.strictEqual(yield* optionOf("db", "bulkhead.limit"), "5 (control)")
      })
    ))

  it.live("it works from a minified bundle, with figures alone until echarts is installed", () =>
    Effect.gen(function*() {
      const folder = yield* Effect.acquireRelease(
        Effect.sync(() => mkdtempSync(join(tmpdir(), "bundled-"))),
        (folder) => Effect.sync(() => rmSync(folder, { recursive: true }))
      )
      const bundle = join(folder, "main.cjs")
      const flags = ["--bundle", "--minify", "--keep-names", "--platform=node", `--outfile=${bundle}`]
      const entry = join(root, "test/http/dashboard/program.ts")
      yield* Effect.promise(() => execute(join(root, "node_modules/.bin/esbuild"), [entry, ...flags]))
      const { NODE_PATH: _, ...env } = process.env
      for (const sign of ["text=The charts did not load", "canvas"]) {
        const scope = yield* Scope.fork(yield* Effect.scope)
        const { url } = yield* Scope.provide(startServer([bundle], env), scope)
        const { act, complaints, page } = yield* Scope.provide(visit(`${url}/resilience`), scope)
        yield* act(async () => {
          await page.getByText("of 4 held").waitFor()
          await page.locator(sign).first().waitFor()
          assert.strictEqual(await page.getByRole("button").count(), 0)
        })
        assert.deepStrictEqual(complaints, [])
        yield* Scope.close(scope, Exit.void)
        if (sign !== "canvas") symlinkSync(join(root, "node_modules"), join(folder, "node_modules"))
      }
    }))
})
