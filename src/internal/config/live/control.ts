import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { type Registry, registryOf } from "../../compartment/Registry.ts"
import { decode } from "../../options/check.ts"
import * as F from "../../options/fields.ts"
import { valueAt } from "../../options/merge.ts"
import { canonical, closest, isMisspelling } from "../../options/suggest.ts"
import { breakerKind } from "../../policies/breaker/telemetry.ts"
import { needsUnit } from "../apply.ts"
import { assignmentsOf, type Change, withChange, without } from "./Change.ts"
import { ChangeError, invalidChange } from "./ChangeError.ts"
import { channelOf, type Edit, impose, livesOf, namesIn, shareOf } from "./channel.ts"
import type { LiveOptions } from "./LiveOptions.ts"
import { problemOfForm } from "./vet.ts"

export const resetBreakers = (registry: Registry, name: string): void =>
  registry.find(breakerKind, name)?.sources.slice().forEach((breaker) => breaker.reset())

const inRegistry = (
  name: string,
  use: (registry: Registry, all: ReadonlyArray<LiveOptions>) => Effect.Effect<void, ChangeError>
): Effect.Effect<void, ChangeError> =>
  Effect.withFiber((fiber) => {
    const registry = registryOf(fiber.context)
    const all = livesOf(registry, name)
    if (all.length > 0) return use(registry, all)
    if (F.valueOf(F.name, name) === undefined) {
      return Effect.fail(invalidChange(String(name), [{ path: ["name"], message: "expected 1 to 200 characters" }]))
    }
    const names = namesIn(registry)
    const channel = channelOf(registry)
    // In a fleet the name may be that of another process's dependency.
    const isMeant = (known: string) => canonical(name) === canonical(known) || isMisspelling(name, known)
    const isForOthers = channel !== undefined &&
      (channel.controlsOf(name, 0).length > 0 || !names.some(isMeant))
    if (isForOthers) return use(registry, all)
    const meant = closest(name, names)
    const reason = { _tag: "UnknownName" as const, ...meant !== undefined && { closest: meant } }
    return Effect.fail(new ChangeError({ compartment: name, reason }))
  })

const commit = (registry: Registry, name: string, edit: Edit, resetsBreaker = false) =>
  channelOf(registry)?.edit(name, edit, { resetsBreaker }) ?? Effect.sync(() => {
    impose(registry, name, (live) => edit(live.controls, live.now))
    if (resetsBreaker) resetBreakers(registry, name)
  })

const setOptions = Schema.Struct({ expiresIn: Schema.optional(F.positiveDuration) })

export const set = (name: string, patch: unknown, options: unknown = {}): Effect.Effect<void, ChangeError> =>
  inRegistry(name, (registry, all) => {
    const checked = decode(setOptions, options)
    if (Result.isFailure(checked)) return Effect.fail(invalidChange(name, checked.failure))
    const bare = needsUnit(["expiresIn"], valueAt(options, ["expiresIn"]))
    if (bare !== undefined) return Effect.fail(invalidChange(name, [bare]))
    const control: Change = { source: "control", values: assignmentsOf(patch) }
    const problems = all.length === 0
      ? control.values.flatMap((assignment) => problemOfForm(assignment) ?? [])
      : all.map((live) => shareOf(live, all, [control]).flatMap((share) => live.checkControl(share)))
        .find((found) => found.length > 0) ?? []
    if (problems.length > 0) return Effect.fail(invalidChange(name, problems))
    const { expiresIn = Infinity } = checked.success
    const edit: Edit = (controls, now) =>
      withChange(controls, expiresIn === Infinity ? control : { ...control, expiresAt: now + expiresIn })
    const unchecked = `Nothing named ${
      JSON.stringify(name)
    } runs in this process, so each that has it checks the change`
    return Effect.andThen(
      commit(registry, name, edit),
      all.length === 0 ? Effect.logWarning(unchecked) : Effect.sync(() => all.forEach((live) => live.set({}, control)))
    )
  })

export const clear = (name: string): Effect.Effect<void, ChangeError> =>
  inRegistry(name, (registry) => commit(registry, name, () => []))

const FORCED_OPEN = ["breaker", "forcedOpen"]

export const resetBreaker = (name: string): Effect.Effect<void, ChangeError> =>
  inRegistry(name, (registry, all) => {
    if (all.length > 0 && !all.some((live) => live.hasPolicy("breaker"))) {
      return Effect.fail(invalidChange(name, [{ path: ["breaker"], message: "there is none to reset" }]))
    }
    const held = all.flatMap((live) => live.beneathControls)
      .find(({ path, value }) => path === FORCED_OPEN.join(".") && value === true)
    if (held !== undefined) {
      const message = `is true (${held.source}), which no reset undoes; set it to false`
      return Effect.fail(invalidChange(name, [{ path: FORCED_OPEN, message }]))
    }
    return commit(registry, name, (controls) => without(controls, [{ path: FORCED_OPEN }]), true)
  })
