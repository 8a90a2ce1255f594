import { Effect, Exit, Fiber, Record, type Scope, Stream } from "effect"
import { makeGateway } from "./gateway.ts"
import { type MockProvider, mockProvider, PIECES } from "./mockProvider.ts"
import { modelAt } from "./model.ts"

type Chat = (tenant: string, prompt: string) => Stream.Stream<string, unknown>

export type Contender = (providers: Record<string, MockProvider>) => Effect.Effect<Chat, never, Scope.Scope>

export const ours: Contender = (providers) =>
  Effect.flatMap(
    Effect.all(Record.map(providers, ({ quotas, url }) => Effect.map(modelAt(url), (model) => ({ ...quotas, model })))),
    makeGateway
  )

interface Answer {
  readonly text: string
  readonly succeeded: boolean
}

const ANSWER = PIECES.join("")

/** Calls use about 190 tokens, so the two allow about 260 in a window, and tokens run out before requests do. */
const providersWith = (window: number) =>
  Effect.all({
    primary: mockProvider({ requests: 240, tokens: 30_000, window }),
    backup: mockProvider({ requests: 160, tokens: 20_000, window })
  })

const ask = Effect.fnUntraced(function*(chat: Chat, tenant: string, index: number) {
  let text = ""
  const prompt = "word".repeat(100 + index * 37 % 100)
  const exit = yield* Effect.exit(Stream.runForEach(chat(tenant, prompt), (piece) => Effect.sync(() => text += piece)))
  return { text, succeeded: Exit.isSuccess(exit) }
})

/** Starts `count` calls evenly over `millis`, whatever becomes of them, and gives their fibers. */
const send = Effect.fnUntraced(function*(chat: Chat, tenant: string, count: number, millis: number) {
  const start = performance.now()
  const fibers: Array<Fiber.Fiber<Answer>> = []
  for (let index = 0; index < count; index++) {
    yield* Effect.sleep(Math.max(0, start + index * millis / count - performance.now()))
    fibers.push(yield* Effect.forkScoped(ask(chat, tenant, index)))
  }
  return fibers
})

const whole = (answers: ReadonlyArray<Answer>): number =>
  answers.filter(({ succeeded, text }) => succeeded && text === ANSWER).length

const served = (fibers: ReadonlyArray<Fiber.Fiber<Answer>>): number =>
  whole(fibers.map((fiber) => fiber.pollUnsafe()).flatMap((exit) => exit?._tag === "Success" ? [exit.value] : []))

/** A noisy tenant asks for twice the quotas, for some `windows`, and a quiet one for a little. */
export const flood = Effect.fnUntraced(function*(contender: Contender, window: number, windows: number) {
  const providers = yield* providersWith(window)
  const chat = yield* contender(providers)
  const start = performance.now()
  const millis = window * windows
  const [noisy, quiet] = yield* Effect.all(
    [send(chat, "noisy", 520 * windows, millis), send(chat, "quiet", 10 * windows, millis)],
    { concurrency: "unbounded" }
  )
  // The noisy tenant's waiters leave, as they would otherwise take another window to be served.
  const noisyServed = served(noisy)
  yield* Fiber.interruptAll(noisy)
  yield* Effect.timeoutOption(Fiber.awaitAll(quiet), "10 seconds")
  const all = Object.values(providers)
  const sum = (of: (provider: MockProvider) => number) => all.reduce((total, provider) => total + of(provider), 0)
  return {
    // The first window is still filling.
    tokenUse: sum((provider) => provider.tokenUse(start + window, start + millis) * provider.quotas.tokens) /
      sum(({ quotas }) => quotas.tokens),
    throttled: sum(({ throttled }) => throttled),
    quiet: { asked: quiet.length, served: served(quiet) },
    noisy: { asked: noisy.length, served: noisyServed }
  }
}, Effect.scoped)

/** The primary goes down in the middle of an answer, and comes back. */
export const outage = Effect.fnUntraced(function*(millis: number) {
  const providers = yield* providersWith(60_000)
  const { backup, primary } = providers
  const chat = yield* ours(providers)
  primary.onPiece = () => primary.isDown = true
  const first = yield* ask(chat, "quiet", 0)
  const during = yield* Fiber.joinAll(yield* send(chat, "quiet", millis / 25, millis))
  const failedOver = primary.failed

  primary.onPiece = undefined
  primary.isDown = false
  const before = primary.charges.length
  const after: Array<Answer> = []
  const giveUpAt = performance.now() + 10_000
  while (primary.charges.length === before && performance.now() < giveUpAt) after.push(yield* ask(chat, "quiet", 0))
  return {
    /** What the caller got of the answer that was cut. */
    cut: first,
    during: { asked: during.length, served: whole(during), failedOver, byBackup: backup.charges.length },
    wentBack: primary.charges.length > before,
    repeated: [first, ...during, ...after].filter(({ text }) => !ANSWER.startsWith(text)).length
  }
}, Effect.scoped)
