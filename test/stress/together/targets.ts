import { Context, Effect, Layer, ManagedRuntime, type Stream } from "effect"
import { Balancer, Control, Dependency } from "effect-bulkhead"
import { fromService, type Runner } from "effect-bulkhead/promise/Dependency"
import type { Dice } from "../dice.ts"
import { classify, compartmentOf, repeatsOf } from "./options.ts"
import { type Request, Upstream } from "./Upstream.ts"

export type AnyEffect = Effect.Effect<unknown, unknown>
export type AnyStream = Stream.Stream<number, unknown>

/** A dependency or a balancer. */
export interface Target {
  readonly name: string
  readonly has: ReturnType<typeof compartmentOf>["has"]
  readonly upstreams: ReadonlyArray<Upstream>
  readonly run: (options: object, work: (upstream: Upstream) => AnyEffect) => AnyEffect
  readonly stream: (options: object, source: (upstream: Upstream) => AnyStream) => AnyStream
  readonly promises?: Runner<string, unknown>
  /** Gives it new options while it runs. */
  readonly change: AnyEffect
  readonly drain: AnyEffect
}

/** The call options that ask a target for `request`. */
export const optionsFor = ({ has }: Target, { key, tokens, weight }: Request) => ({
  key,
  ...has.bulkhead && { weight },
  ...has.rateLimit && has.quotas && { cost: { tokens } }
})

const drained = (drain: AnyEffect, upstreams: ReadonlyArray<Upstream>) =>
  Effect.map(drain, () => upstreams.forEach((upstream) => upstream.isDrained = true))

export const makeDependency = Effect.fnUntraced(function*(name: string, dice: Dice, complain: (fault: string) => void) {
  const { has, inCode, roll } = compartmentOf(dice)
  const repeats = repeatsOf(dice)
  const upstream = new Upstream(name, complain)
  const first = roll()
  upstream.expect(first.limits)
  // The policies are chosen at run time, so no exact type can be had.
  const Service: any = Dependency.Service<never>()(
    name,
    { ...first.options, ...inCode(first.limits), ...repeats() } as {}
  )
  const built = yield* Layer.build(Service.layer as Layer.Layer<never>)
  const service: any = Context.getUnsafe(built, Service)
  const runtime = ManagedRuntime.make(Layer.succeedContext(Context.merge(yield* Effect.context<never>(), built)))
  const set: (changes: any) => AnyEffect = dice.oneIn(2) ? service.update : (changes) => Control.set(name, changes)

  const change = Effect.gen(function*() {
    const { limits, options } = roll()
    const changes = { ...options, ...repeats(), ...has.guard && { seats: { limit: limits.seats } } }
    // The upstream expects nothing of a change with a mistake in it, so it notices any part that takes effect.
    if (dice.oneIn(5)) return yield* Effect.flip(set({ ...changes, stuckAfter: "soon" }))
    const done = upstream.expect(limits)
    yield* set(changes)
    done()
  })
  return {
    name,
    has,
    upstreams: [upstream],
    run: (options, work) => service.with(options)(work(upstream)),
    stream: (options, source) => service.with(options).stream(source(upstream)),
    promises: yield* Effect.promise(() => fromService<never, string, unknown, never>(Service, runtime)),
    change,
    drain: drained(service.drain, [upstream])
  } satisfies Target as Target
})

export const makeBalancer = Effect.fnUntraced(
  function*(name: string, dice: Dice, complain: (fault: string) => void) {
    const { has, inCode, roll } = compartmentOf(dice)
    const repeats = repeatsOf(dice)
    const own = () => ({ ...repeats(), pick: dice.pick(["least-loaded", "in-order"]) })
    // A member's guards stay as they were made.
    const { limits: fixed } = roll()
    const upstreams = ["x", "y", "z"].map((member) => new Upstream(`${name}/${member}`, complain))
    type Member = { readonly index: number; readonly options: object }
    let members: Record<string, Member> = {}

    const rollMembers = () => {
      const before = members
      members = {}
      return upstreams.flatMap((upstream, index) => {
        const member = upstream.name.at(-1)!
        if (dice.oneIn(5)) return []
        if (member in before && dice.oneIn(2)) return (members[member] = before[member], [])
        const { limits, options } = roll()
        members[member] = { index, options }
        return [upstream.expect({ ...limits, seats: fixed.seats })]
      })
    }
    rollMembers()
    const balancer: Balancer.Balancer<string, Member> = yield* Balancer.make({
      name,
      members,
      each: ({ options }): {} => ({ ...options, ...inCode(fixed) }),
      classify,
      ...own() as {}
    })
    const change = Effect.gen(function*() {
      if (dice.oneIn(4)) return yield* Control.set(name, own())
      const done = rollMembers()
      yield* balancer.setMembers(members)
      for (const each of done) each()
    })
    return {
      name,
      has,
      upstreams,
      run: (options, work) => balancer.with(options).run(({ index }) => work(upstreams[index])),
      stream: (options, source) => balancer.with(options).stream(({ index }) => source(upstreams[index])),
      change,
      drain: drained(balancer.drain, upstreams)
    } satisfies Target as Target
  }
)
