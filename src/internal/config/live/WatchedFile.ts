import * as ConfigProvider from "effect/ConfigProvider"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import { oneLine, type Problem } from "../../options/check.ts"
import { pause } from "../../runtime/background.ts"
import { safeText } from "../../runtime/secrets.ts"
import type { Configured } from "../apply.ts"
import type { Source } from "../sources.ts"
import type { LiveOptions } from "./LiveOptions.ts"

/** A dependency that was configured from the file. */
export interface Follower {
  readonly name: string
  readonly live: LiveOptions
  /** Its configuration as at start-up, with `next` in place of the file. */
  readonly read: (next: Source) => Effect.Effect<Result.Result<Configured<unknown>, Array<Problem>>, Error>
}

type Reading = Result.Result<string, string>

/** The text is compared, which unlike the file system's events survives renames, swapped links and network mounts. */
const POLL = 200

/** How many readings in a row must agree. Half a file is often valid, so what looks like one gets longer to grow. */
const STEADY = 3
const STEADY_IF_CUT_SHORT = 8

/** A dependency may follow two files, and each reload rests on what the other file has. */
const reloading = Semaphore.makeUnsafe(1)

const isSame = (a: Reading, b: Reading): boolean => a._tag === b._tag && Result.merge(a) === Result.merge(b)

const lines = (text: string): number => text.split("\n").length

const looksCutShort = (reading: Reading, whole: string): boolean =>
  Result.isFailure(reading) || lines(reading.success) < lines(whole) ||
  (reading.success !== whole && whole.startsWith(reading.success))

const watched = new WeakMap<Source, WatchedFile>()

export const watchedFileOf = (source: Source): WatchedFile | undefined => watched.get(source)

/** A configuration file that is read again when it changes. It changes all its followers, or none. */
export class WatchedFile {
  readonly source: Source
  private readonly file: string
  private readonly parse: (text: string) => Effect.Effect<Source, Error>
  private readonly followers = new Set<Follower>()
  private accepted: { readonly text: string; readonly source: Source }
  /** What the last reload was for, or nothing if the next reading needs one in any case. */
  private handled: Reading | undefined
  private trouble: string | undefined = undefined
  private hasChanged = false

  constructor(file: string, text: string, first: Source, parse: (text: string) => Effect.Effect<Source, Error>) {
    this.file = file
    this.parse = parse
    this.accepted = { text, source: first }
    this.handled = Result.succeed(text)
    const latest = (part: "provider" | "whole") => ConfigProvider.make((path) => this.accepted.source[part]!.load(path))
    this.source = { file, provider: latest("provider"), whole: first.whole && latest("whole") }
    watched.set(this.source, this)
  }

  follow(follower: Follower): Effect.Effect<void, never, Scope.Scope> {
    const add = Effect.sync(() => {
      this.followers.add(follower)
      // It may have read the file just before a reload.
      if (this.hasChanged) this.handled = undefined
    })
    return Effect.acquireRelease(add, () => Effect.sync(() => this.followers.delete(follower)))
  }

  /** Has a file that was refused tried again. */
  retry(): void {
    if (this.trouble !== undefined) this.handled = undefined
  }

  watch(read: Effect.Effect<string, Error>): Effect.Effect<never> {
    let last: Reading = Result.succeed(this.accepted.text)
    let times = 0
    const look = Effect.flatMap(Effect.result(Effect.mapError(read, ({ message }) => message)), (reading) => {
      times = isSame(reading, last) ? times + 1 : 1
      last = reading
      const isSteady = times >= (looksCutShort(reading, this.accepted.text) ? STEADY_IF_CUT_SHORT : STEADY)
      if (!isSteady || (this.handled !== undefined && isSame(reading, this.handled))) return Effect.void
      this.handled = reading
      this.hasChanged = true
      return reloading.withPermit(this.reload(reading)).pipe(
        Effect.catchDefect((defect) => Effect.fail(String(defect))),
        Effect.matchEffect({ onSuccess: () => this.report(undefined), onFailure: (why) => this.report(why) })
      )
    })
    return Effect.forever(Effect.andThen(pause(POLL), look))
  }

  /** It fails with an Error only if the text cannot be parsed. */
  private reload(reading: Reading): Effect.Effect<void, string | Error> {
    const { parse } = this
    return Effect.gen({ self: this }, function*() {
      const text = yield* Effect.fromResult(reading)
      // A writer that died, or a full disk, leaves such a file, and it would undo every limit at once.
      if (text.trim() === "" && this.accepted.text.trim() !== "") {
        return yield* Effect.fail("it is empty; to set nothing, leave a comment in it")
      }
      const source = yield* parse(text)
      const readings = yield* Effect.forEach([...this.followers], (follower) =>
        Effect.mapBoth(follower.read(source), {
          onFailure: ({ message }) => message,
          onSuccess: (result) => ({ ...follower, result })
        }))
      const mistakes = readings.flatMap(({ live, name, result }) => {
        const problems = Result.isFailure(result) ? result.failure : live.checkConfigured(result.success.changes)
        return problems.length === 0 ? [] : `for ${JSON.stringify(name)}, ${oneLine(problems)}`
      })
      if (mistakes.length > 0) return yield* Effect.fail(mistakes.join("; "))
      this.accepted = { text, source }
      for (const { live, result } of readings) live.set({ configured: Result.getOrThrow(result).changes })
    })
  }

  private report(failure: string | Error | undefined): Effect.Effect<void> {
    const before = this.trouble
    const sentence = (why: string) => `${this.file} was not applied, and the old values hold: ${why}`
    this.trouble = failure && sentence(typeof failure === "string" ? failure : safeText(failure.message))
    // A parser quotes the file, which may hold the application's secrets too.
    const shown = typeof failure === "object" ? sentence("it cannot be parsed; see the log") : this.trouble
    for (const { live } of this.followers) live.noteTrouble(this, shown)
    if (this.trouble === before) return Effect.void
    return this.trouble === undefined ? Effect.logInfo(`${this.file} is in force again`) : Effect.logError(this.trouble)
  }
}
