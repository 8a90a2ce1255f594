import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Formatter from "effect/Formatter"
import * as Logger from "effect/Logger"

// Errors quote the URLs of their requests. A URL can hold a secret in its user, in its query and, as a webhook's does,
// in its path, so what this package logs, shows or stores of one is its scheme, host and port.

/** All that follows a scheme, without the punctuation of the sentence around it. Stack traces need their files' URLs. */
const AFTER_SCHEME = /(?<=\w:\/\/)(?<!file:\/\/)[^\s"<>]*[^\s"<>'`).,;:]/g

const HOST = /^(?:[^/?#]*@)?((?:[^/?#:@[]+|\[[\w:.%]*\])(?::\d+)?)($|[/?#])/

/** That of a URL with no scheme. */
const QUERY = /\?[\w.%[\]-]+=[^\s"<>]*[^\s"<>'`).,;:]/g

const hostOf = (rest: string): string => {
  const [, host = "…", more] = HOST.exec(rest) ?? []
  return more ? `${host}/…` : host
}

export const safeText = (text: string): string => text.replace(AFTER_SCHEME, hostOf).replace(QUERY, "?…")

/** The cause itself if it prints no secret, and otherwise one that prints as it does without them. */
export const safeCause = (cause: Cause.Cause<unknown>): Cause.Cause<unknown> => {
  const errors = Cause.prettyErrors(cause, { includeCauseInStack: true })
  if (errors.every(({ stack = "" }) => safeText(stack) === stack)) return cause
  return Cause.fromReasons(
    errors.map(({ message, name, stack = "" }) =>
      Cause.makeFailReason(Object.assign(new Error(safeText(message)), { name, stack: safeText(stack) }))
    )
  )
}

const safePart = (part: unknown): unknown => {
  if (typeof part === "string") return safeText(part)
  const text = part instanceof Error ? Cause.pretty(Cause.fail(part)) : Formatter.format(part)
  return safeText(text) === text ? part : safeText(text)
}

/** Runs an Effect that only logs, and keeps secrets from its loggers. */
export const logSafely = (entry: Effect.Effect<void>): Effect.Effect<void> =>
  Effect.updateService(entry, Logger.CurrentLoggers, (loggers) =>
    new Set([Logger.make((line) => {
      const safe = { ...line, message: [line.message].flat().map(safePart), cause: safeCause(line.cause) }
      for (const logger of loggers) logger.log(safe)
    })]))
