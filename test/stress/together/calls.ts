import { Cause, Effect, Fiber, Stream } from "effect"
import { RateLimit, Rejection, Work } from "effect-bulkhead"
import type { Dice } from "../dice.ts"
import type { Loop } from "./Loop.ts"
import { type AnyEffect, type AnyStream, optionsFor, type Target } from "./targets.ts"
import { type Request, tick, type Upstream } from "./Upstream.ts"

export interface World {
  readonly dice: Dice
  readonly loop: Loop
  readonly targets: ReadonlyArray<Target>
  readonly complain: (fault: string) => void
  /** How long each piece of work blocks the event loop. */
  readonly blocks: number
  /** One in this many attempts fails. */
  readonly failing: number
  /** Interrupts some caller or changes some options, at once. Work calls it, so it strikes in the middle of a step. */
  readonly meddle: () => void
}

/** What a caller wants done, through however many targets and attempts. */
interface Job {
  readonly idempotent: boolean
  effects: number
  answeredAt: number
}

/** One attempt, from when it reaches the upstream. */
const attempt = (world: World, job: Job, request: Request, upstream: Upstream) => {
  const { blocks, complain, dice, failing, loop } = world
  if (loop.now > job.answeredAt) complain(`${upstream.name} got work whose caller had gone`)
  const visit = upstream.begin(request, loop.now)
  const _tag = dice.oneIn(failing) ? dice.pick(["failure", "failure", "answer", "unsent", "throttled"]) : undefined
  if (_tag === "unsent" || _tag === "throttled") visit.charge(0)
  else if (++job.effects > 1 && !job.idempotent) complain(`${upstream.name} repeated work that is not idempotent`)
  loop.block(blocks)
  if (dice.oneIn(20)) world.meddle()
  return {
    charge: visit.charge,
    end: () => {
      visit.end()
      if (dice.oneIn(40)) world.meddle()
    },
    millis: dice.oneIn(12) ? dice.int(20, 120) : dice.int(0, 10),
    isRefused: _tag === "unsent" || _tag === "throttled",
    error: _tag && { _tag, ...dice.oneIn(2) && { retryAfter: dice.int(1, 60) } }
  }
}

type Attempt = ReturnType<typeof attempt>

const wait = ({ loop }: World, millis: number) => new Promise<void>((resolve) => loop.after(millis, resolve))

/** It ignores its signal, and so runs on when it is abandoned. */
const promiseOf = (world: World, begin: () => Attempt) => async () => {
  const { end, error, millis } = begin()
  await wait(world, millis)
  end()
  if (error !== undefined) throw error
}

async function* elementsOf(world: World, { end, error, isRefused, millis }: Attempt) {
  try {
    yield -1
    for (let element = 0; element < 3; element++) {
      await wait(world, millis / 2)
      if (error !== undefined && (isRefused || element === millis % 3)) throw error
      yield element
    }
  } finally {
    end()
  }
}

/** The request goes out as it is opened. A generator that has not been started would skip its `finally`. */
const iterableOf = (world: World, begin: () => Attempt) => async () => {
  const elements = elementsOf(world, begin())
  await elements.next()
  return elements
}

const effectOf = (world: World, begin: () => Attempt, reports: boolean): AnyEffect => {
  const { int, oneIn, pick } = world.dice
  const body = ({ charge, error, isRefused, millis }: Attempt) =>
    Effect.gen(function*() {
      if (millis > 0) yield* Effect.sleep(millis)
      if (reports && !isRefused && oneIn(2)) {
        const tokens = int(0, 25)
        charge(tokens)
        yield* RateLimit.report({ tokens })
      }
      if (error !== undefined) yield* !isRefused && oneIn(10) ? Effect.die("bug") : Effect.fail(error)
    })
  const metered = (use: (attempt: Attempt) => AnyEffect) =>
    Effect.acquireUseRelease(Effect.sync(begin), use, ({ end }) => Effect.sync(end))
  // A child that starts behind others that block the loop sends its request later than any rate limit's margin allows.
  const inChild = () => Effect.forkChild(metered(body), { startImmediately: world.blocks > 0 })
  return pick([
    () => metered(body),
    () => metered((attempt) => Effect.uninterruptible(body(attempt))),
    () => metered((attempt) => Effect.ensuring(body(attempt), Effect.sleep(int(1, 15)))),
    () => Effect.acquireUseRelease(inChild(), Fiber.join, Fiber.interrupt),
    () => Work.tryPromise({ try: promiseOf(world, begin), catch: (error) => error }),
    () => Effect.asVoid(Work.tryPromise({ try: promiseOf(world, begin), catch: (error) => error }))
  ])()
}

const streamOf = (world: World, begin: () => Attempt): AnyStream =>
  world.dice.oneIn(2) ? Work.fromAsyncIterable(iterableOf(world, begin), (error) => error) : Stream.unwrap(Effect.map(
    Effect.acquireRelease(Effect.sync(begin), ({ end }) => Effect.map(Effect.sleep(2), end)),
    ({ error, isRefused, millis }) =>
      Stream.mapEffect(Stream.rechunk(Stream.make(0, 1, 2), 1), (element) =>
        Effect.delay(
          error !== undefined && (isRefused || element === millis % 3) ? Effect.fail(error) : Effect.succeed(element),
          millis / 2
        ))
  ))

/** One call for the job, which may pass it on to another target. */
const callFor = (world: World, job: Job, depth: number): AnyEffect =>
  Effect.suspend(() => {
    const { complain, dice: { int, oneIn, pick }, loop } = world
    const target = pick(world.targets)
    const request: Request = {
      since: tick(),
      key: pick([undefined, `key ${int(1, 3)}`, `key ${int(1, 3)}`, `key ${int(1, 1e9)}`]),
      partition: pick(["small", "reserved", undefined]),
      weight: target.has.bulkhead ? pick([1, 1, 1, 3]) : 1,
      tokens: int(0, 20)
    }
    const options: object = {
      ...optionsFor(target, request),
      idempotent: job.idempotent,
      ...target.has.bulkhead && target.has.partitions && { partition: request.partition },
      priority: pick(["high", "normal", "low"]),
      ...oneIn(10) && { timeout: int(1, 30) },
      ...oneIn(10) && { deadline: int(1, 100) }
    }
    const begin = (upstream: Upstream) => () => attempt(world, job, request, upstream)
    const read = (stream: AnyStream) => {
      let expected = 0
      return Stream.runForEach(Stream.take(stream, pick([1, 2, 9, 9])), (element) => {
        if (element !== expected++) complain(`${target.name} repeated or lost an element of a Stream`)
        return oneIn(3) ? Effect.sleep(int(1, 20)) : Effect.void
      })
    }
    const passOn = (upstream: Upstream) =>
      Effect.acquireUseRelease(
        // A failure further down may give the cost back.
        Effect.sync(() => upstream.begin({ ...request, tokens: 0 }, loop.now)),
        () => callFor(world, job, depth + 1),
        ({ end }) => Effect.sync(end)
      )
    const { promises, upstreams: [only] } = target
    const way = int(1, 10)
    if (way <= 2 && depth < 2) {
      return way === 1
        ? target.run(options, passOn)
        : read(target.stream(options, (upstream) => Stream.fromEffect(Effect.as(passOn(upstream), 0))))
    }
    if (way <= 4) return read(target.stream(options, (upstream) => streamOf(world, begin(upstream))))
    if (way <= 6 && promises !== undefined && depth === 0) {
      return way === 5
        ? Effect.tryPromise({
          try: (signal) => promises.run(promiseOf(world, begin(only)), { ...options, signal }),
          catch: (error) => error
        })
        : read(Stream.fromAsyncIterable(promises.stream(iterableOf(world, begin(only)), options), (error) => error))
    }
    const reports = target.has.rateLimit && target.has.quotas
    return target.run(options, (upstream) => effectOf(world, begin(upstream), reports))
  })

export const randomCall = (world: World): AnyEffect => {
  const job: Job = { idempotent: world.dice.oneIn(2), effects: 0, answeredAt: Infinity }
  return Effect.onExit(callFor(world, job, 0), (exit) =>
    Effect.sync(() => {
      job.answeredAt = world.loop.now
      const error = exit._tag === "Failure" ? Cause.squash(exit.cause) : undefined
      if (Rejection.isRejection(error) && job.effects > 0 && !job.idempotent) {
        world.complain(`${error.compartment} refused a call that had taken effect: ${error.message}`)
      }
    }))
}
