import * as Effect from "effect/Effect"
import * as Struct from "effect/Struct"
import { configure } from "../config/configure.ts"
import { type ChangeError, invalidChange } from "../config/live/ChangeError.ts"
import { keepLive } from "../config/live/keepLive.ts"
import type { LiveOptions } from "../config/live/LiveOptions.ts"
import { watchedFileOf } from "../config/live/WatchedFile.ts"
import { sourcesOf } from "../config/sources.ts"
import { defaultsFor } from "../kernel/Definition.ts"
import { assemble, type Service } from "./assemble.ts"
import { type Checked, schemaOf } from "./definitions.ts"
import type { Plan } from "./options.ts"

export interface LiveService extends Omit<Service, "reconfigure"> {
  readonly update: (changes: unknown) => Effect.Effect<void, ChangeError>
}

const defaultsOf = ({ definitions }: Plan) => (options: Checked): object => ({
  mode: "enforce",
  idempotent: false,
  ...Object.fromEntries(definitions.map((each) => [each.key, defaultsFor(each, options[each.key])]))
})

/** Makes a dependency whose options follow its watched files, `update` and `Control`. */
export const start: (plan: Plan) => Effect.Effect<LiveService, unknown, unknown> = Effect.fnUntraced(function*(plan) {
  const { configuration, name } = plan
  const base = configuration?.base ?? plan.options
  const schema = schemaOf(plan.definitions)
  const [service, live] = yield* keepLive(
    { name, schema, base, defaults: defaultsOf(plan) },
    configuration?.changes ?? [],
    (options) => assemble({ ...plan, options }),
    (service) => ({ policies: service, apply: service.reconfigure })
  )
  if (configuration !== undefined) {
    const { provider, section } = configuration
    const sources = sourcesOf(provider)
    const files = sources.flatMap((source) => watchedFileOf(source) ?? [])
    live.onChange = () => files.forEach((file) => file.retry())
    for (const file of files) {
      yield* file.follow({
        name,
        live: live as LiveOptions,
        read: (next) =>
          configure(provider, section, schema, base, sources.map((source) => source === file.source ? next : source))
      })
    }
  }
  const update = (changes: unknown) =>
    Effect.suspend(() => {
      const problems = live.update(changes)
      return problems.length === 0 ? Effect.void : Effect.fail(invalidChange(name, problems))
    })
  // `reconfigure` checks nothing, and would leave the status behind.
  return { ...Struct.omit(service, ["reconfigure"]), update }
})
