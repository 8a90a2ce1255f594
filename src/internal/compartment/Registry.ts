import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Metric from "effect/Metric"
import type * as Scope from "effect/Scope"
import { Broadcast } from "./Broadcast.ts"
import type { Event } from "./Event.ts"
import type { Series } from "./series.ts"

/** What one policy adds to its compartment's status. Any other member is its stats, under a key of its own. */
export interface Part {
  readonly scope?: "process" | "fleet"
  readonly description?: string
  readonly problems?: ReadonlyArray<string>
  /** Milliseconds since its problems began, if it knows. */
  readonly degradedFor?: number
  readonly [stats: string]: unknown
}

/** How one kind of policy shows in metrics and in the status. */
export interface Kind<T> {
  readonly id: string
  readonly series: (source: T) => ReadonlyArray<Series<T>>
  readonly status?: (source: T) => Part
  /** Two live ones with one name defeat the limit that each enforces. */
  readonly unique?: boolean
}

/** The live policies of one kind and name. They share their series. */
export interface Group<T> {
  readonly kind: Kind<T>
  readonly name: string
  readonly sources: Array<T>
}

/** Names already warned about. Past this many, the status alone reports duplicates. */
const MAX_WARNED = 1000

export const duplicateWarning = (group: Pick<Group<unknown>, "name" | "sources">): string =>
  `${group.sources.length} live bulkheads are named ${
    JSON.stringify(group.name)
  }, and each admits its own full limit. ` +
  "Provide the layer once, at the top of the program and not for each request, or give each bulkhead its own name."

const keyOf = (kind: { readonly id: string }, name: string): string => `${kind.id} ${name}`

export class Registry {
  readonly events: Broadcast<Event> = new Broadcast()
  readonly groups: Map<string, Group<unknown>> = new Map()
  /** When each compartment that is degraded became so, in milliseconds since 1970, as of the latest snapshot. */
  degradedSince: ReadonlyMap<string, number> = new Map()
  /** Lets a simulation count a policy that ends between two of its readings. */
  beforeRemove: ((group: Group<unknown>, source: unknown) => void) | undefined = undefined
  private readonly warned = new Set<string>()

  find<T>(kind: Kind<T>, name: string): Group<T> | undefined {
    return this.groups.get(keyOf(kind, name)) as Group<T> | undefined
  }

  add<T>(kind: Kind<T>, name: string, source: T): Effect.Effect<void> {
    const group = this.find(kind, name)
    if (group === undefined) {
      this.groups.set(keyOf(kind, name), { kind, name, sources: [source] } as Group<unknown>)
      return Effect.void
    }
    group.sources.push(source)
    if (kind.unique !== true || this.warned.has(name) || this.warned.size >= MAX_WARNED) return Effect.void
    this.warned.add(name)
    return Effect.logWarning(duplicateWarning(group))
  }

  remove<T>(kind: Kind<T>, name: string, source: T): void {
    const group = this.find(kind, name)!
    this.beforeRemove?.(group as Group<unknown>, source)
    group.sources.splice(group.sources.indexOf(source), 1)
    if (group.sources.length === 0) this.groups.delete(keyOf(kind, name))
  }
}

const registries = new WeakMap<Metric.MetricRegistry, Registry>()

/** There is one for each `MetricRegistry`, so that providing a fresh one isolates status and events as well. */
export const registryOf = (context: Context.Context<never>): Registry => {
  const metrics = Context.get(context, Metric.MetricRegistry)
  let registry = registries.get(metrics)
  if (registry === undefined) registries.set(metrics, registry = new Registry())
  return registry
}

/** Shows `source` in metrics and status until the Scope closes. What it counted stays in the metrics. */
export const register = <T>(kind: Kind<T>, name: string, source: T): Effect.Effect<void, never, Scope.Scope> =>
  Effect.contextWith((context: Context.Context<never>) => {
    const registry = registryOf(context)
    const add = Effect.suspend(() => {
      const registrations = kind.series(source).map((series) => series([source], { compartment: name }, context))
      return Effect.as(registry.add(kind, name, source), registrations)
    })
    return Effect.asVoid(Effect.acquireRelease(add, (registrations) =>
      Effect.sync(() => {
        registry.remove(kind, name, source)
        for (const registration of registrations) registration.remove()
      })))
  })
