import { assert, it } from "@effect/vitest"
import { Cause, Effect, Layer, Metric, Redacted, type Scope } from "effect"
import { Bulkhead, Control, Guard, RateLimit, Status } from "effect-bulkhead"
import { Dashboard, ServerPolicy, StatusRoute } from "effect-bulkhead/http"
import { HttpRouter, HttpServerResponse } from "effect/http"
import { TestClock } from "effect/testing"
import { redact } from "../../../src/http/internal/redact.ts"
import { optionOf } from "../../live/support.ts"
import { defectOf, observed, start, startMany } from "../../support.ts"
import { call, serve } from "../support.ts"
import { dependency, post, viewAt } from "./support.ts"

const test = (name: string, body: () => Generator<Effect.Effect<unknown, unknown, Scope.Scope>, void, never>) =>
  it.effect(name, () => observed(() => Effect.gen(body)))

const dashboard = (options?: Dashboard.Options) =>
  Effect.map(serve(Layer.merge(Dashboard.layer(options), StatusRoute.layer())), (url) => `${url}/resilience`)

const open = { authorize: () => true }
const resize = (limit: unknown) => ({ action: "set", name: "db", changes: { bulkhead: { limit } } })
const statusOf = (...request: Parameters<typeof call>) => Effect.map(call(...request), ({ status }) => status)

test("the history is there for the first who looks, and keeps five minutes", function*() {
  const db = yield* dependency("db", { bulkhead: { limit: 4 } })
  const url = yield* dashboard()
  yield* startMany(6, db.protect(Effect.sleep(40)))
  yield* TestClock.adjust(100)
  yield* Effect.ignore(db.protect(Effect.andThen(Effect.void, Effect.fail("down"))))
  yield* TestClock.adjust(3900)
  assert.deepStrictEqual((yield* viewAt(url)).cards[0].history, {
    succeeded: [null, 2, 0],
    failed: [null, 0.5, 0],
    refused: [null, 1, 0],
    interrupted: [null, 0, 0],
    mean: [null, 32, null],
    p99: [null, 40, null]
  })
  yield* TestClock.adjust("10 minutes")
  const { cards: [{ condition, history }], times } = yield* viewAt(url)
  assert.deepStrictEqual([times.length, times.at(-1)! - times[0], condition], [150, 298_000, "healthy"])
  assert.deepStrictEqual(history!.refused, Array(150).fill(0))
})

test("the latency is that of the real calls in every mode", function*() {
  const db = yield* dependency("db", { timeout: "100 millis", bulkhead: { limit: 4 } })
  const url = yield* dashboard()
  const means = []
  for (const mode of ["enforce", "observe", "off", "enforce"]) {
    yield* Control.set("db", { mode })
    yield* TestClock.adjust(2000)
    yield* start(db.protect(Effect.sleep(300)))
    yield* TestClock.adjust(2000)
    means.push((yield* viewAt(url)).cards[0].history!.mean.at(-1))
  }
  assert.deepStrictEqual(means, [100, 300, 300, 100])
})

test("policies that stand alone count each call once, and a quota shows how fast it is spent", function*() {
  const quotas = { tokens: { limit: 1000, window: "1 minute" } } as const
  const rate = yield* RateLimit.make({ name: "llm", limit: 4, window: "1 minute", quotas })
  const bulkhead = yield* Bulkhead.make({ name: "llm", limit: 2 })
  const url = yield* dashboard()
  yield* startMany(6, rate.with({ cost: { tokens: 10 } })(bulkhead(Effect.sleep(10))))
  yield* TestClock.adjust(2000)
  const [{ history, spending }] = (yield* viewAt(url)).cards
  assert.deepStrictEqual([history!.succeeded[1], history!.refused[1]], [1, 2])
  assert.isAbove(spending!.quotas.tokens, 0)
  assert.strictEqual(spending!.quotas.tokens % 10, 0)
})

test("of 1,000 compartments the worst come first, a page at a time, and any can be found by name", function*() {
  const all = yield* Effect.forEach(
    Array.from({ length: 1000 }, (_, index) => `b${index}`),
    (name) => Bulkhead.make({ name, limit: 1 })
  )
  const url = yield* dashboard()
  yield* all[999].resize(0)
  yield* startMany(3, all[700](Effect.sleep(10)))
  yield* Effect.ignore(all[800](Effect.fail("down")))
  yield* TestClock.adjust(2000)
  const { cards, pages, totals } = yield* viewAt(url)
  assert.deepStrictEqual(cards.slice(0, 4).map(({ name }) => name), ["b999", "b800", "b700", "b0"])
  assert.deepStrictEqual([cards.length, pages], [24, 42])
  assert.deepStrictEqual(totals, { degraded: 1, failing: 1, refusing: 1, healthy: 997 })
  assert.lengthOf((yield* viewAt(url, "&page=99")).cards, 16)
  assert.deepStrictEqual((yield* viewAt(url, "&filter=B123&page=x")).cards.map(({ name }) => name), ["b123"])
})

test("without authorize it changes nothing, and no response has a key or an error's text", function*() {
  const Vip = Guard.define("vip", {
    options: { tenant: Guard.text({ default: "secret-tenant" }), every: Guard.duration({ default: "1500 millis" }) },
    reasons: {},
    make: () => ({ decide: () => Guard.admit() })
  })
  const db = yield* dependency("db", { bulkhead: { limit: 4 }, guards: [Vip()], breaker: {} })
  yield* start(db.with({ key: "secret-key" })(Effect.never))
  yield* Effect.ignore(db.protect(Effect.fail(new Error("secret-error"))))
  const secretsAt = (url: string) =>
    Effect.map(
      Effect.forEach(["", "?part=view"], (query) => call(url + query)),
      (answers) => [...new Set(JSON.stringify(answers).match(/secret-\w+/g))]
    )
  assert.sameMembers(yield* secretsAt(yield* dashboard(open)), ["secret-key", "secret-error", "secret-tenant"])
  for (const url of [yield* dashboard(), yield* dashboard({ authorize: () => "read-only" })]) {
    assert.deepStrictEqual(yield* secretsAt(url), [])
    assert.include((yield* call(`${url}?part=view`)).text, "1s 500ms")
    assert.strictEqual(yield* post(url, resize(1)), "403 This dashboard is read-only.")
  }
  assert.strictEqual(yield* optionOf("db", "bulkhead.limit"), "4 (code)")
})

it("a problem does not give away the error that it quotes", () => {
  const problems = [
    "the store cannot be reached: secret",
    "the rate limit cannot reach its store: secret",
    "limits.yaml was not applied, and the old values hold: line 1\nsecret",
    "a value of Control's is not in force: secret"
  ]
  const compartment: Status.Compartment = { name: "db", scope: "process", health: "degraded", problems }
  assert.notInclude(redact(compartment, {}).problems.join(), "secret")
  assert.deepStrictEqual(redact(compartment, { showErrors: true }).problems, problems)
})

test("whoever is turned down sees nothing, and whoever logs in can make changes", function*() {
  yield* dependency("db", { bulkhead: { limit: 4 } })
  const basic = yield* dashboard({ authorize: Dashboard.basicAuth({ username: "ø", password: Redacted.make("a:ß") }) })
  const as = (login: string) => ({ authorization: `Basic ${Buffer.from(login).toString("base64")}` })
  const cookie = yield* dashboard({
    authorize: ({ cookies }) => Effect.succeed(cookies.session === "yes" || HttpServerResponse.redirect("/login"))
  })
  const denied = yield* dashboard({ authorize: () => false })
  // A Promise is truthy, whatever it comes to.
  const mistaken = yield* dashboard({ authorize: (() => Promise.resolve(false)) as never })
  for (const [url, status] of [[basic, 401], [cookie, 302], [denied, 403], [mistaken, 500]] as const) {
    for (const query of ["", "?part=view", "?part=charts"]) assert.strictEqual(yield* statusOf(url + query), status)
    assert.strictEqual(yield* statusOf(url, { method: "POST", headers: as("ø:wrong") }), status)
  }
  assert.match((yield* call(basic)).headers["www-authenticate"]!, /^Basic /)
  assert.strictEqual(yield* post(basic, resize(5), as("ø:a:ß")), "204")
  assert.strictEqual(yield* post(cookie, { ...resize("6"), expiresIn: "1 minute" }, { cookie: "session=yes" }), "204")
  assert.strictEqual(yield* optionOf("db", "bulkhead.limit"), "6 (control)")
  yield* TestClock.adjust("1 minute")
  assert.strictEqual(yield* optionOf("db", "bulkhead.limit"), "4 (code)")
})

test("a bad change is refused with its reason", function*() {
  yield* dependency("db", { bulkhead: { limit: 4 } })
  const url = yield* dashboard(open)
  assert.match(yield* post(url, resize("many")), /^422 .*\n.*bulkhead.limit: expected a whole number/)
  assert.match(yield* post(url, { ...resize(1), expiresIn: "soon" }), /^422 .*\n.*expiresIn/)
  assert.match(yield* post(url, { ...resize(1), expiresin: "1 hour" }), /^400 /)
  assert.match(yield* post(url, { ...resize(1), changes: JSON.parse(`{"__proto__":{"mode":"off"}}`) }), /^422 /)
  assert.match(yield* post(url, { action: "clear", name: "dbb" }), /^404 .*did you mean "db"/)
  assert.match(yield* post(url, null), /^400 /)
  assert.match(yield* post(url, resize(1), { "content-type": "text/plain" }), /^415 /)
  assert.notInclude(yield* Effect.catchDefect(post(url, resize("1".repeat(20_000))), () => Effect.succeed("")), "422")
  assert.strictEqual(yield* statusOf(url, { method: "DELETE" }), 405)
  assert.strictEqual(yield* optionOf("db", "bulkhead.limit"), "4 (code)")
})

test("another origin can neither change nor read, while a proxy may rewrite the host", function*() {
  yield* dependency("db", { bulkhead: { limit: 4 } })
  const url = yield* dashboard(open)
  const token = { "x-dashboard-token": (yield* viewAt(url)).control!.token }
  const origin = "http://other.test"
  const foreign = [
    { origin },
    { origin: "null" },
    { origin, "x-forwarded-host": "other.test", "x-dashboard-token": "" },
    { origin, "sec-fetch-site": "same-site", ...token },
    { origin: new URL(url).origin, "sec-fetch-site": "cross-site" }
  ]
  for (const headers of foreign) {
    assert.match(yield* post(url, resize(1), headers), /^403 .*another origin/)
    assert.strictEqual(yield* statusOf(`${url}?part=view`, { headers }), 403)
  }
  assert.strictEqual(yield* optionOf("db", "bulkhead.limit"), "4 (code)")
  const own = [{ origin: new URL(url).origin }, { origin, "sec-fetch-site": "same-origin" }, { origin, ...token }]
  for (const headers of own) assert.strictEqual(yield* post(url, resize(5), headers), "204")
  const { headers, status } = yield* call(url, { headers: { "sec-fetch-site": "cross-site" } })
  assert.strictEqual(status, 200)
  assert.match(String(headers["content-security-policy"]), /^default-src 'none'.*frame-ancestors 'none'$/)
  assert.notInclude(headers["content-security-policy"], "unsafe")
})

for (const prefix of ["", "/admin"]) {
  test(`it takes no permit from a policy that is on every route, under the prefix "${prefix}"`, function*() {
    const paused = yield* dependency("db", { shed: {}, bulkhead: { limit: 0 } })
    const Prefixed = Layer.effect(HttpRouter.HttpRouter, HttpRouter.HttpRouter.useSync((it) => it.prefixed(prefix)))
    const Routes = Layer.merge(
      Layer.provide(Dashboard.layer(open), Prefixed),
      HttpRouter.add("*", "*", HttpServerResponse.empty())
    )
    const Global = HttpRouter.middleware((handler) => ServerPolicy.protect(paused)(handler), { global: true })
    const urls = [
      yield* serve(Layer.provide(Routes, ServerPolicy.layer(paused))),
      yield* serve(Layer.merge(Routes, Global))
    ]
    for (const url of urls) {
      for (const rest of ["", "/", "?part=view"]) {
        assert.strictEqual(yield* statusOf(`${url}${prefix}/resilience${rest}`), 200)
      }
      assert.strictEqual(yield* post(`${url}${prefix}/resilience`, resize(0)), "204")
      for (const other of ["/x/resilience", `${prefix}/resilience/x`, prefix === "" ? "/" : "/resilience"]) {
        assert.strictEqual(yield* statusOf(url + other), 503)
      }
    }
    const Elsewhere = HttpRouter.add("GET", `${prefix}/resilience` as "/", HttpServerResponse.empty())
    assert.strictEqual(yield* statusOf(`${yield* serve(Layer.merge(Elsewhere, Global))}${prefix}/resilience`), 503)
  })
}

test("the status route takes no permit either, and frees no other method of its path", function*() {
  const paused = yield* Bulkhead.make({ name: "db", limit: 0 })
  const Routes = Layer.merge(StatusRoute.layer(), HttpRouter.add("POST", "/status", HttpServerResponse.empty()))
  const url = `${yield* serve(Layer.provide(Routes, ServerPolicy.layer(paused)))}/status`
  assert.strictEqual(yield* statusOf(url), 200)
  assert.strictEqual((yield* Effect.promise(() => fetch(url, { method: "POST" }))).status, 503)
})

it.effect("bad options are refused at the start", () =>
  Effect.gen(function*() {
    const build = (options: object) => defectOf(Effect.scoped(dashboard(options)))
    assert.include(String(yield* build({ path: "resilience" })), "path: expected a path")
    assert.include(String(yield* build({ authorise: () => true })), `did you mean "authorize"`)
    assert.throws(() => Dashboard.basicAuth({ username: "a", password: "" }), Cause.IllegalArgumentError, "password")
  }).pipe(Effect.provideService(Metric.MetricRegistry, new Map())))

test("it takes no permit in a web handler either", function*() {
  const paused = yield* Bulkhead.make({ name: "db", limit: 0 })
  const { dispose, handler } = HttpRouter.toWebHandler(
    Layer.provide(Dashboard.layer({ path: "/" }), ServerPolicy.layer(paused)),
    { disableLogger: true }
  )
  yield* Effect.addFinalizer(() => Effect.promise(dispose))
  assert.strictEqual((yield* Effect.promise(() => handler(new Request("http://localhost/?part=view")))).status, 200)
})
