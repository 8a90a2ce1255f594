import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Redacted from "effect/Redacted"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import type { ConnectionOptions } from "node:tls"
import { check } from "../../internal/options/check.ts"
import * as F from "../../internal/options/fields.ts"

export interface Address {
  readonly host: string
  readonly port: number
}

export interface Credentials {
  readonly username: string
  readonly password: string
}

export interface Settings {
  readonly addresses: ReadonlyArray<Address>
  readonly credentials: Credentials
  readonly database: number
  readonly tls: ConnectionOptions | undefined
  readonly primaryName: string | undefined
  readonly sentinelCredentials: Credentials | undefined
  readonly timeout: number
}

export const format = ({ host, port }: Address): string => `${host.includes(":") ? `[${host}]` : host}:${port}`

const DEFAULT_TIMEOUT = 2000

const reveal = (input: unknown): unknown => Redacted.isRedacted(input) ? Redacted.value(input) : input

const parseUrl = (input: unknown) => {
  const { hash, hostname, password, pathname, port, protocol, search, username } = new URL(String(reveal(input)))
  if (!/^rediss?:$/.test(protocol) || hostname === "" || !/^(\/\d*)?$/.test(pathname + search + hash)) return undefined
  return {
    address: { host: hostname.replace(/^\[|\]$/g, ""), port: Number(port || 6379) },
    common: {
      credentials: { username: decodeURIComponent(username), password: decodeURIComponent(password) },
      database: Number(pathname.slice(1)),
      secure: protocol === "rediss:"
    }
  }
}

const urls = F.field(
  "a URL such as redis://user:password@host:6379/0, with the password percent-encoded, or a list of URLs that " +
    "differ only in host and port",
  (input) => {
    const parsed = [reveal(input)].flat().map((url) => Result.getOrUndefined(Result.try(() => parseUrl(url))))
    if (!parsed.every(Predicate.isNotUndefined)) return undefined
    if (new Set(parsed.map(({ common }) => JSON.stringify(common))).size !== 1) return undefined
    return { ...parsed[0].common, addresses: parsed.map(({ address }) => address) }
  }
)

const schema = Schema.Struct({
  url: urls,
  sentinel: Schema.optional(Schema.Struct({
    name: Schema.optional(F.name),
    username: Schema.optional(F.text),
    password: Schema.optional(F.field("some text", (input) => [reveal(input)].find(Predicate.isString)))
  })),
  tls: Schema.optional(
    F.field("an object of TLS options", (input) => [reveal(input)].find(Predicate.isObject) as ConnectionOptions)
  ),
  timeout: Schema.optional(F.duration("from 100 millis to an hour", (millis) => millis >= 100 && millis <= 3_600_000))
}).check(
  Schema.makeFilter(({ tls, url }) =>
    tls !== undefined && !url.secure ? { path: ["url"], issue: "expected rediss://, since tls is set" } : undefined
  )
)

const conceal = (value: unknown) => value === undefined ? undefined : Redacted.make(reveal(value))

/** The error for a bad option quotes its value, so the secret ones are concealed first. */
const concealed = ({ sentinel, tls, url, ...rest }: Readonly<Record<PropertyKey, unknown>>) => ({
  ...rest,
  url: conceal(url),
  tls: conceal(tls),
  sentinel: Predicate.isObject(sentinel) ? { ...sentinel, password: conceal(sentinel.password) } : sentinel
})

export const settingsOf = (options: unknown): Effect.Effect<Settings> =>
  Effect.map(
    check("a Redis connection", schema, Predicate.isObject(options) ? concealed(options) : {}),
    ({ sentinel = {}, timeout = DEFAULT_TIMEOUT, tls = {}, url: { secure, ...url } }) => ({
      ...url,
      tls: secure ? tls : undefined,
      primaryName: sentinel.name,
      sentinelCredentials: (sentinel.username ?? sentinel.password) === undefined
        ? undefined
        : { username: sentinel.username ?? "", password: sentinel.password ?? "" },
      timeout
    })
  )
