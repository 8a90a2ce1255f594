import { assert, describe, it } from "@effect/vitest"
import { ConfigProvider, Effect, Layer, Logger, Result } from "effect"
import { type ConfigFile, Dependency } from "effect-bulkhead"
import { TestClock } from "effect/testing"
import { start, stateOf } from "../support.ts"
import { type Env, file, fromEnv } from "./support.ts"

class Delivery extends Dependency.Service<Delivery>()("delivery", {
  timeout: "2 seconds",
  bulkhead: { limit: 8, queue: { size: 4, maxWait: 50 } },
  breaker: {},
  retry: { times: 1 }
}) {}
class Payments extends Dependency.Service<Payments>()("payments", { timeout: 30, bulkhead: { limit: 8 } }) {}
class PaymentsEu extends Dependency.Service<PaymentsEu>()("payments-eu", { bulkhead: { limit: 8 } }) {}
class Auth extends Dependency.Service<Auth>()("auth", { timeout: "1 second", bulkhead: { limit: 8 } }) {}

const All = Layer.mergeAll(Delivery.layerConfig, Payments.layerConfig, PaymentsEu.layerConfig, Auth.layerConfig)

type Config = Layer.Layer<never, { readonly message: string }>

/** Starts a program whose dependencies each have their own `layerConfig`. */
const startUp = Effect.fnUntraced(function*(config: Config) {
  const warnings: Array<string> = []
  const result = yield* Delivery.use(({ bulkhead }) => bulkhead.stats).pipe(
    Effect.provide(Layer.provide(All, config)),
    Effect.provide(Logger.layer([Logger.make(({ message }) => void warnings.push(String(message)))])),
    Effect.result
  )
  return Result.isSuccess(result) ? { limit: result.success.limit, warnings } : { error: result.failure.message }
})

const named = (name: string, text: string, options?: ConfigFile.Options, env: Env = {}): Config =>
  Layer.provide(file(name, text, options), fromEnv(env))
const yaml = (text: string, options?: ConfigFile.Options) => named("app.yaml", text, options)
const json = (text: string, options?: ConfigFile.Options) => named("app.json", text, options)
const object = (value: unknown) => ConfigProvider.layer(ConfigProvider.fromUnknown(value))

const LIMIT = "{ bulkhead: { limit: 3 } }"
const OWN = `delivery: ${LIMIT}\n`
const JSON_OWN = `"delivery": { "bulkhead": { "limit": 3 } }`
const beside = (env: Env) => fromEnv({ DELIVERY_BULKHEAD_LIMIT: "3", ...env })

const refuses = (cases: Record<string, readonly [Config, string]>) =>
  it.effect.each(Object.keys(cases))(
    "%s",
    (name) => Effect.map(startUp(cases[name][0]), ({ error }) => assert.include(error ?? "it started", cases[name][1]))
  )

/** Each case sets the limit to 3, and gives exactly the warnings that follow it. */
const starts = (cases: Record<string, readonly [Config, ...Array<string>]>) =>
  it.effect.each(Object.keys(cases))("%s", (name) =>
    Effect.gen(function*() {
      const [config, ...expected] = cases[name]
      const { error, limit, warnings = [] } = yield* startUp(config)
      assert.strictEqual(error ?? limit, 3)
      assert.lengthOf(warnings, expected.length, warnings.join("\n"))
      expected.forEach((warning, i) => assert.include(warnings[i], warning))
    }))

describe("settings in the wrong place stop start-up", () => {
  refuses({
    "a plural": [yaml(`deliveries: ${LIMIT}`), `deliveries: unknown key; did you mean "delivery"?`],
    "a further word": [yaml(`delivery-api: ${LIMIT}`), `delivery-api: unknown key; did you mean "delivery"?`],
    "a short name": [yaml("atuh: { timeout: 5s }"), `atuh: unknown key; did you mean "auth"?`],
    "a misspelling beside the right name": [yaml(`${OWN}delivry: { retry: { times: 0 } }`), "delivry: unknown key"],
    "a misspelling in another provider": [object({ deliveries: { timeout: "5s" } }), "deliveries: unknown key"],
    "a misspelt prefix": [fromEnv({ DELIVRY_BULKHEAD_LIMIT: "3" }), "did you mean DELIVERY_BULKHEAD_LIMIT?"],
    "a misspelt prefix of a timeout": [fromEnv({ ATUH_TIMEOUT: "3s" }), "ATUH_TIMEOUT: unknown key"],
    "a further prefix": [fromEnv({ APP_DELIVERY_BULKHEAD_LIMIT: "3" }), "APP_DELIVERY_BULKHEAD_LIMIT: unknown key"],
    "a variable that skips a key": [fromEnv({ DELIVERY_BULKHEAD_SIZE: "3" }), "DELIVERY_BULKHEAD_QUEUE_SIZE?"],
    "a variable for a whole policy": [fromEnv({ DELIVERY_BULKHEAD: "3" }), "Allowed after DELIVERY_: BULKHEAD_LIMIT"],
    "all under one key": [yaml(`resilience:\n  ${OWN}`), `{ section: "resilience" }`],
    "all under two keys": [yaml("app: { limits: { auth: { timeout: 5s } } }"), `{ section: "app.limits" }`],
    "all under one key of another provider": [object({ app: { auth: { timeout: "5s" } } }), "app.auth: is not at"],
    "one dependency under another": [yaml("payments:\n  auth:\n    timeout: 5s"), "payments.auth: is not at the top"],
    "an unindented policy": [yaml("delivery:\n  timeout: 1s\nbulkhead:\n  limit: 3"), "bulkhead.limit: is at the top"],
    "an unindented timeout": [yaml("port: 80\ndelivery:\ntimeout: 1s"), "timeout: is at the top level; indent it"],
    "an unindented option": [yaml("delivery:\n  bulkhead:\nlimit: 3"), "indent it under delivery.bulkhead"],
    "an option without its policy": [yaml("delivery: { limit: 3 }"), `did you mean "bulkhead.limit"?`],
    "a policy by another name": [yaml("delivery: { circuitBreaker: { probes: 3 } }"), "circuitBreaker: unknown key"],
    "a list of policies": [yaml("delivery:\n  - bulkhead: { limit: 3 }"), "0: unknown key"],
    "no space after a colon": [yaml("delivery:\n  timeout:5s"), `got "timeout:5s"`],
    "an option that is code": [yaml("delivery: { retry: { while: always } }"), "retry.while: can be set only in code"],
    "a missing section": [yaml(`resilence:\n  ${OWN}`, { section: "resilience" }), "Its top level has: resilence"]
  })
})

describe("what is ambiguous stops start-up", () => {
  refuses({
    "a JSON section twice": [json(`{\n${JSON_OWN},\n"delivery": {}\n}`), `"delivery" comes twice, on lines 2 and 3`],
    "a JSON option twice": [json(`{"auth": {"timeout": "1s", /* " */ "time\\u006fut": "2s"}}`), `"auth.timeout" comes`],
    "the chosen JSON section twice": [json(`{"a": {${JSON_OWN}}, "a": {}}`, { section: "a" }), `"a" comes twice`],
    "a section in two documents": [yaml(`${OWN}---\n${OWN}`), `"delivery" comes twice in its documents`],
    "a short and a long form": [fromEnv({ AUTH_TIMEOUT: "1s", AUTH_TIMEOUT_DURATION: "2s" }), "timeout: is set twice"],
    "30 in a variable": [fromEnv({ PAYMENTS_TIMEOUT: "30" }), `"30ms" for milliseconds (from PAYMENTS_TIMEOUT)`],
    "99 for what may be a Schedule": [yaml("delivery.breaker.openFor: 99"), `breaker.openFor: "99" needs a unit`],
    "a fraction": [named("app.toml", "delivery.bulkhead.queue.max_wait = 0.5"), `write "0.5s" for seconds`],
    "a dot that may mark thousands": [fromEnv({ DELIVERY_BULKHEAD_LIMIT: "2.000" }), "write 2000 or 2"],
    "UTF-16": [yaml(OWN.split("").join("\0")), "save it as UTF-8"],
    "TOML with no extension": [named("limits", "[delivery]\ntimeout = 500"), "give ConfigFile.layer a format"]
  })

  it.effect.each([[{}, 30], [{ PAYMENTS_TIMEOUT: "100" }, 100], [{ PAYMENTS_TIMEOUT: "40ms" }, 40]] as const)(
    "but a small number in code, a larger one and one with a unit are milliseconds: %j",
    ([env, millis]) =>
      Effect.gen(function*() {
        const call = yield* start(Payments.protect(Effect.never))
        yield* TestClock.adjust(millis - 1)
        assert.isUndefined(call.pollUnsafe())
        yield* TestClock.adjust(1)
        assert.strictEqual(stateOf(call), "TimeoutError")
      }).pipe(Effect.provide(Layer.provide(Payments.layerConfig, fromEnv(env))))
  )
})

describe("ordinary files start", () => {
  starts({
    "a trailing ---": [yaml(`---\n${OWN}---\n`)],
    "a document for each dependency": [yaml(`auth: ${LIMIT}\n---\n${OWN}...\n`)],
    "YAML with no extension": [named("limits", OWN)],
    "JSON with no extension": [named(".limits", `{\n\t${JSON_OWN}\n}`)],
    "a format": [named("limits.conf", "[delivery.bulkhead]\nlimit = 3", { format: "toml" })],
    "a section": [yaml(`shop:\n  ${OWN}admin:\n  delivery: { timeout: 1 }`, { section: "shop" })],
    "a section of two keys": [yaml("app.limits.delivery.bulkhead.limit: 3", { section: "app.limits" })],
    "the environment over a section": [named("a.yml", "app:", { section: "app" }, { DELIVERY_BULKHEAD_LIMIT: "3" })],
    "a file over another": [Layer.provide(file("a.yml", "Delivery.bulkhead.limit: 5"), yaml(OWN))],
    "a variable's name as a key": [yaml("DELIVERY_BULKHEAD_LIMIT: 3")],
    "keys joined by underscores": [yaml("delivery_bulkhead_limit: 3")],
    "comments as keys": [json(`{"//": "a", "//": "b", "auth": {"//timeout": 5}, ${JSON_OWN}}`)],
    "only comments": [Layer.provide(file("a.json", "// none yet"), beside({}))],
    "a wait of zero": [beside({ DELIVERY_BULKHEAD_QUEUE_MAX_WAIT: "0" })]
  })
})

describe("what belongs to the application or another program starts", () => {
  starts({
    "its sections": [yaml(`${OWN}description: Shop\nhttp: { timeout: 30 }\nusers: [{ name: a }]`)],
    "a section like a dependency": [yaml(`${OWN}payment: { currency: EUR }`), `payment: unknown key; did you mean`],
    "the same with a timeout": [yaml(`${OWN}payments: {}\npayment: { url: x, timeout: 30 }`), "payment: unknown key"],
    "its keys under a dependency": [yaml(`${OWN}auth: { url: x, timeoutMs: 5 }`), "url: unknown", "timeoutMs: unknown"],
    "its pool size under a dependency": [yaml(`${OWN}auth: { max: 10 }`), "max: unknown key"],
    "its client for a dependency": [yaml(`${OWN}clients: { auth: { url: x, timeout: 5 } }`), "clients.auth: is not"],
    "its timeout at the top": [yaml(`${OWN}timeout: 30`), "timeout: is at the top level"],
    "its key that joins our words": [yaml(`${OWN}authTimeout: 30`), `did you mean "auth.timeout"?`],
    "its JSON key twice": [json(`{"port": 1, "port": 2, ${JSON_OWN}}`), `"port" comes twice`],
    "its variable with a unit": [beside({ DELIVERY_TIMEOUT_MS: "5" }), "DELIVERY_TIMEOUT_MS: unknown key"],
    "its variable like a policy": [
      beside({ DELIVERY_TIMEOUT_SECONDS: "2" }),
      "unknown key. Allowed after DELIVERY_: TIMEOUT, TIMEOUT_DURATION, TIMEOUT_ABANDON"
    ],
    "its variable one letter from a policy": [
      beside({ DELIVERY_BULKHEADS: "0" }),
      "Allowed after DELIVERY_: BULKHEAD_"
    ],
    "its variable for a policy not in use": [beside({ DELIVERY_DEADLINE: "friday" }), "DELIVERY_DEADLINE"],
    "its variable one letter from an option": [beside({ DELIVERY_HEADLINE: "Sale" }), "DELIVERY_HEADLINE"],
    "another program's variable": [beside({ DELIVERY_EU_BULKHEAD_LIMIT: "9" }), "DELIVERY_EU_BULKHEAD_LIMIT"],
    "its variable one letter away": [beside({ OAUTH_TIMEOUT: "5" }), "OAUTH_TIMEOUT"],
    "its other variables": [beside({ AUTH: "1", auth_url: "x", AUTH_API_TIMEOUT: "5", TIMEOUT: "5", A_99999999: "1" })],
    "a dependency with a longer name": [
      named("a.yml", `${OWN}payments-eu: ${LIMIT}`, {}, { PAYMENTS_EU_BULKHEAD_LIMIT: "1" })
    ],
    "another program's dependency": [yaml(`${OWN}search: ${LIMIT}`), "search: names no dependency"],
    "another program's, with a longer name": [yaml(`${OWN}delivery-eu: ${LIMIT}`), "delivery-eu: "],
    "settings outside the section": [yaml(`app:\n  ${OWN}auth: ${LIMIT}`, { section: "app" }), "is outside the"]
  })
})
