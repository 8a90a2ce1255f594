import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Formatter from "effect/Formatter"
import * as Logger from "effect/Logger"

// Errors quote the URLs of their requests. A URL can hold a secret in its user, in its query and, as a webhook's does,
// in its path, so what this package logs, shows or stores of one is its scheme, host and port.
// A URL is quoted as it was written, with any spaces and quotes, so its end is a guess that errs towards hiding.

/** A query can hold any text, so it takes the rest of the message but for the closing punctuation. It needs no scheme. */
const QUERY = /\?[^\s?=][^\n?=]*=.*?(?=["'`>}).]{0,3}(?:\n {2,}(?:at |\[cause])|$))/gs

/** From a scheme to the next URL or the end of the line. Stack traces need their files' URLs. */
const AFTER_SCHEME = /(?<=\w:\\?\/\\?\/)(?<!file:\/\/)\S.*?(?= \w+:\/\/|$)/gm

/** The URL in that: up to the last word that could be a part of its path or its user, without the closing punctuation. */
const REST_OF_URL = /^(?:(?=\S*[/?#]).*[/?#&=@]|.*@)?\S*?(?=["'`>}).,;:]{0,3}(?:\s|$)|",)/

const HOST = /^(?:[^\s/?#]*@)?((?:[^\s"\\/?#:@[]+|\[[\w:.%]*\])(?::\d+)?)($|["\\/?#])/

const hostOf = (rest: string): string => {
  const [, host = "…", more] = HOST.exec(rest) ?? []
  return more ? `${host}/…` : host
}

export const safeText = (text: string): string =>
  text.replace(QUERY, "?…").replace(AFTER_SCHEME, (line) => line.replace(REST_OF_URL, hostOf))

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
