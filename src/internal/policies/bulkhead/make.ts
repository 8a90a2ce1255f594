import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { Fifo } from "../../admission/Fifo.ts"
import { Gate } from "../../admission/Gate.ts"
import { openGate } from "../../admission/open.ts"
import { Shared } from "../../admission/sharing/Shared.ts"
import { gateKind, statsOf } from "../../admission/telemetry.ts"
import type { Classifier } from "../../compartment/Classifier.ts"
import type { Reporter } from "../../compartment/Reporter.ts"
import { type CallRules, checkClaim, CLAIM_FIELDS, type ClaimInput } from "../../kernel/Claim.ts"
import type { Definition } from "../../kernel/Definition.ts"
import { guardPolicy } from "../../kernel/GuardRunner.ts"
import { check } from "../../options/check.ts"
import { clockOf } from "../../runtime/clock.ts"
import { adaptive } from "./adaptive/adaptive.ts"
import { startLimit } from "./limit.ts"
import { reservedBy, settings } from "./options.ts"

type Settings = typeof settings.Type

const kind = gateKind("process")

export const makeBulkhead = <P>(
  options: Settings & { readonly description?: string | undefined },
  reporter: Reporter,
  classifier: Classifier
): Effect.Effect<P, never, Scope.Scope> => {
  const { name } = reporter
  const { partitions, perKey } = options
  const start = (limit: Settings["limit"]) =>
    typeof limit === "number" ? { initial: limit, adapt: undefined } : startLimit(
      { ...limit, algorithm: limit.algorithm ?? adaptive },
      reservedBy(partitions),
      reporter,
      classifier
    )
  let running = start(options.limit)
  const gate: Gate = new Gate({
    ...options,
    limit: running.initial,
    admission: (gate) => partitions === undefined && perKey === undefined ? new Fifo(gate) : new Shared(gate, options),
    // A bulkhead pays for sharing only from the first time that it is asked to share.
    share: ({ admission }) => admission instanceof Fifo ? new Shared(gate, options, admission) : admission,
    onOutcome: (permit, outcome, exit, now) => {
      const next = running.adapt?.(permit, outcome, exit, now)
      if (next !== undefined && next !== gate.capacity.limit) gate.resize(next, permit.clock)
    }
  }, reporter)

  const resize = Effect.fnUntraced(function*(limit: unknown) {
    // A number may squeeze the reservations. A Limit stays above them, so with too low a `max` it could never move.
    const checked = yield* check(
      "bulkhead",
      settings,
      typeof limit === "number" ? { limit } : { limit, partitions },
      name
    )
    running = start(checked.limit)
    const [from, to] = [gate.capacity.limit, running.initial]
    reporter.log(Effect.logInfo(`Bulkhead ${JSON.stringify(name)} resized from ${from} to ${to}`))
    reporter.emit({ _tag: "Resized", compartment: name, from, to })
    gate.resize(to, clockOf(yield* Effect.fiber))
  }, Effect.uninterruptible)

  const rules: CallRules = {
    subject: `bulkhead ${JSON.stringify(name)}`,
    fields: CLAIM_FIELDS,
    partitions: Object.keys(partitions ?? {})
  }
  return openGate(gate, kind, "process", options, (drain) => ({
    with: (claim: ClaimInput) => guardPolicy(gate, undefined, checkClaim(rules, claim) ?? claim),
    stats: Effect.sync(() => statsOf(gate)),
    resize,
    drain
  }))
}

export const bulkheadDefinition: Definition<Settings> = {
  key: "bulkhead",
  schema: settings,
  make: (options, { classifier, reporter }) => makeBulkhead(options, reporter, classifier)
}
