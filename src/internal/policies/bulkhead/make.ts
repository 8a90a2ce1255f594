import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import type * as Scope from "effect/Scope"
import { Fifo } from "../../admission/Fifo.ts"
import { Gate } from "../../admission/Gate.ts"
import { openGate } from "../../admission/open.ts"
import { Shared } from "../../admission/sharing/Shared.ts"
import { gateKind, statsOf } from "../../admission/telemetry.ts"
import type { Classifier } from "../../compartment/Classifier.ts"
import type { Reporter } from "../../compartment/Reporter.ts"
import { type CallRules, checkClaim, CLAIM_FIELDS, type ClaimInput } from "../../kernel/Claim.ts"
import { type Definition, type Owner, withHooks } from "../../kernel/Definition.ts"
import { guardPolicy } from "../../kernel/GuardRunner.ts"
import { DEFAULT_STUCK_AFTER } from "../../kernel/Leftovers.ts"
import { check } from "../../options/check.ts"
import { clockOf } from "../../runtime/clock.ts"
import { Limiter } from "./Limiter.ts"
import { reservedBy, settings } from "./options.ts"

type Settings = typeof settings.Type

const kind = gateKind("process")

const isShared = ({ partitions, perKey }: Settings): boolean => partitions !== undefined || perKey !== undefined

const initialOf = ({ limit }: Settings): number | undefined => typeof limit === "number" ? undefined : limit.initial

export const makeBulkhead = <P>(
  initial: Settings & { readonly description?: string | undefined },
  reporter: Reporter,
  classifier: Classifier
): Effect.Effect<P, never, Scope.Scope> =>
  Effect.clockWith((clock) => {
    const { name } = reporter
    let options: Settings = initial
    /** What `resize` or the options asked for last. */
    let limit = options.limit
    const limiter = new Limiter(reporter)
    limiter.start(limit, reservedBy(options.partitions))
    const gate: Gate = new Gate({
      ...options,
      limit: limiter.limit,
      lender: limiter,
      admission: (gate) => isShared(options) ? new Shared(gate, options) : new Fifo(gate),
      // A bulkhead pays for sharing only from the first time that it is asked to share.
      share: ({ admission }) => admission instanceof Fifo ? new Shared(gate, options, admission) : admission,
      onOutcome: (permit, outcome, exit, now) => {
        limiter.observe(permit, outcome, exit, now, classifier)
        if (limiter.limit !== gate.capacity.limit) gate.resize(limiter.limit, permit.clock)
      }
    }, reporter)

    let isResized = false

    /** A change of options has a log line of its own. */
    const announceResize = (isLogged: boolean): void => {
      const [from, to] = [gate.capacity.limit, limiter.limit]
      if (isLogged) reporter.log(Effect.logInfo(`Bulkhead ${JSON.stringify(name)} resized from ${from} to ${to}`))
      reporter.emit({ _tag: "Resized", compartment: name, from, to })
    }

    const resize = Effect.fnUntraced(function*(input: unknown) {
      const { partitions } = options
      // A number may squeeze the reservations. A Limit stays above them, so with too low a `max` it could never move.
      const asked = typeof input === "number" ? { limit: input } : { limit: input, partitions }
      const checked = yield* check("bulkhead", settings, asked, name)
      limiter.start(checked.limit, reservedBy(partitions))
      limit = checked.limit
      isResized = true
      announceResize(true)
      gate.resize(limiter.limit, clockOf(yield* Effect.fiber))
    }, Effect.uninterruptible)

    const update = (next: Settings, owner: Owner): void => {
      // A change to another option must not undo a `resize`, which may be a pause.
      if (!Equal.equals(next.limit, options.limit)) limit = next.limit
      const sharesAsBefore = Equal.equals([next.partitions, next.perKey], [options.partitions, options.perKey])
      const startsAnew = initialOf(next) !== undefined && initialOf(next) !== initialOf(options)
      options = next
      classifier = owner.classifier
      if (startsAnew) limiter.restart(limit, reservedBy(next.partitions))
      else limiter.change(limit, reservedBy(next.partitions))
      gate.update(next, sharesAsBefore ? gate.admission : new Shared(gate, next, gate.admission))
      if (limiter.limit !== gate.capacity.limit) announceResize(isResized)
      isResized &&= !Equal.equals(limit, next.limit)
      gate.resize(limiter.limit, clock)
    }

    const overrule = (option: string): void => {
      if (option === "limit") limit = options.limit
    }

    const rules: CallRules = {
      subject: `bulkhead ${JSON.stringify(name)}`,
      fields: CLAIM_FIELDS,
      partitions: Object.keys(options.partitions ?? {})
    }
    const members = (drain: Effect.Effect<void>) => ({
      with: (claim: ClaimInput) => guardPolicy(gate, undefined, checkClaim(rules, claim) ?? claim),
      stats: Effect.sync(() => statsOf(gate)),
      resize,
      drain
    })
    return Effect.map(
      openGate<P>(gate, kind, "process", initial, members),
      (policy) => withHooks(policy, { overrule, update, resized: () => isResized ? { limit } : undefined })
    )
  })

export const bulkheadDefinition: Definition<Settings> = {
  key: "bulkhead",
  schema: settings,
  defaults: { stuckAfter: DEFAULT_STUCK_AFTER },
  make: (options, { classifier, reporter }) => makeBulkhead(options, reporter, classifier)
}
