import * as HttpTraceContext from "effect/http/HttpTraceContext"
import { PRIORITIES } from "../kernel/Claim.ts"

// A call's deadline, priority and key as headers. What cannot be read is ignored, and what would be ignored is not sent.

export type Headers = Readonly<Record<string, string | undefined>>

export interface Whose {
  readonly key?: string | undefined
  readonly priority?: (typeof PRIORITIES)[number] | undefined
}

const KEY = "effect-bulkhead.key"
const PRIORITY = "effect-bulkhead.priority"

/** A day. It fits `grpc-timeout`'s eight digits in milliseconds. */
const MAX_MILLIS = 86_400_000

/** A server keeps a key for as long as it has waiters or a circuit. */
const MAX_KEY_LENGTH = 256

/** The most baggage that W3C asks every service to carry. */
const MAX_BAGGAGE = { length: 8192, members: 64 }

const UNITS: Record<string, number> = { H: 3_600_000, M: 60_000, S: 1000, m: 1, u: 1e-3, n: 1e-6 }

const grpcMillis = (text = ""): number =>
  /^\d{1,8}[HMSmun]$/.test(text) ? Number.parseInt(text) * UNITS[text.at(-1)!] : Infinity

/** Connect allows no zero, and to Envoy zero means no limit. */
const plainMillis = (text = ""): number => (/^\d{1,10}$/.test(text) && Number(text)) || Infinity

/** The shortest time that the headers allow, or Infinity. */
export const readDeadline = (headers: Headers): number => {
  const millis = Math.min(
    grpcMillis(headers["grpc-timeout"]),
    plainMillis(headers["connect-timeout-ms"]),
    plainMillis(headers["x-envoy-expected-rq-timeout-ms"])
  )
  return millis <= MAX_MILLIS ? millis : Infinity
}

const isUsable = (key: string | undefined): key is string =>
  key !== undefined && key.length > 0 && key.length <= MAX_KEY_LENGTH

export const readWhose = ({ baggage }: Headers): Whose | undefined => {
  if (baggage === undefined || baggage.length > MAX_BAGGAGE.length) return undefined
  const members = HttpTraceContext.baggageFromHeader(baggage)
  const key = members.get(KEY)?.value
  const priority = PRIORITIES.find((priority) => priority === members.get(PRIORITY)?.value)
  return isUsable(key) ? { key, priority } : priority && { priority }
}

/** Other members keep their exact text. Ours are replaced, since a service may pass on the baggage that it was sent. */
const writeWhose = (baggage: string, { key, priority = "normal" }: Whose): string => {
  const others = baggage.split(",").filter((member) => !["", KEY, PRIORITY].includes(member.split("=")[0].trim()))
  const ours = new Map<string, HttpTraceContext.BaggageEntry>()
  if (priority !== "normal") ours.set(PRIORITY, { value: priority })
  if (isUsable(key)) ours.set(KEY, { value: key })
  const all = ours.size === 0 ? others : [...others, HttpTraceContext.baggageToHeader(ours)]
  const fits = others.length + ours.size <= MAX_BAGGAGE.members && all.join().length <= MAX_BAGGAGE.length
  return (fits ? all : others).join()
}

/** The headers to set on a request that has `headers`. */
export const write = (headers: Headers, millis: number, whose: Whose): Record<string, string> => {
  const added: Record<string, string> = {}
  if (millis <= MAX_MILLIS && millis < grpcMillis(headers["grpc-timeout"])) {
    added["grpc-timeout"] = `${Math.max(1, Math.ceil(millis))}m`
  }
  const baggage = writeWhose(headers.baggage ?? "", whose)
  if (baggage !== (headers.baggage ?? "")) added.baggage = baggage
  return added
}
