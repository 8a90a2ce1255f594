import * as Cause from "effect/Cause"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import type { Server } from "node:http"
import { checkNow, report } from "../../../internal/options/check.ts"
import * as F from "../../../internal/options/fields.ts"
import { formatMillis } from "../../../internal/runtime/clock.ts"

// Together these are 29 seconds, just inside the 30 after which Kubernetes and ECS kill a process.
export const DEFAULT_DELAY = 5_000
export const DEFAULT_DRAIN = 15_000
/** Room for the 5 seconds in which dependencies and jobs drain, and the 3 of an exporter's last export. */
const TIME_TO_CLOSE = 9_000

export interface Settings {
  readonly readinessPath: string
  readonly delay: number | undefined
  readonly drain: number | undefined
  readonly deadline: number
}

const schema = Schema.Struct({
  readinessPath: Schema.optional(
    Schema.String.check(Schema.isPattern(/^\/[^\s?#]*$/, { message: `expected a path such as "/ready"` }))
  ),
  delay: Schema.optional(F.anyDuration),
  drain: Schema.optional(F.anyDuration),
  deadline: Schema.optional(F.positiveDuration)
})

export const settingsOf = (options: unknown): Settings => {
  const { deadline, delay, drain, readinessPath = "/ready" } = checkNow("Shutdown", schema, options)
  const serving = (delay ?? DEFAULT_DELAY) + (drain ?? DEFAULT_DRAIN)
  if (deadline !== undefined && deadline <= serving) {
    const message = `expected more than delay and drain together (${formatMillis(serving)}), got ${
      formatMillis(deadline)
    }`
    throw new Cause.IllegalArgumentError(report("Invalid options for Shutdown", [{ path: ["deadline"], message }]))
  }
  return { readinessPath, delay, drain, deadline: deadline ?? serving + TIME_TO_CLOSE }
}

export const asServer = (server: unknown): Server => {
  if (Predicate.hasProperty(server, "listening") && Predicate.hasProperty(server, "emit")) return server as Server
  throw new Cause.IllegalArgumentError(
    "Shutdown needs a Node server: the result of createServer() or of Express's app.listen(), or fastify.server."
  )
}
