import * as Cause from "effect/Cause"
import * as Formatter from "effect/Formatter"
import * as Schema from "effect/Schema"
import * as F from "../options/fields.ts"
import { builtInVerdict, type Verdict } from "./knownErrors.ts"
import { unwrapped } from "./knownErrors/carried.ts"
import { isRejection } from "./rejection.ts"

export type { Verdict }

const VERDICTS: ReadonlyArray<unknown> = ["answer", "throttled", "unsent", "failure"] satisfies Array<Verdict>

export interface ClassifierOptions {
  readonly classify?: ((error: unknown) => Verdict | undefined) | undefined
  readonly isFailure?: ((error: unknown) => boolean) | undefined
}

/** The options of everything that judges errors. */
export const classifierFields = {
  /**
   * Says what an error means, or `undefined` for the built-in verdict. It is not asked about timeouts. Nor is it asked
   * about rejections. It gets what a promise threw, and not the `UnknownError` around it. It is believed: a 429 from
   * the page that a POST was redirected to did not undo the POST, so with plain `fetch` check `response.redirected`
   * first.
   */
  classify: Schema.optional(F.callback<NonNullable<ClassifierOptions["classify"]>>()),
  /** Returning false is short for the verdict `"answer"`. */
  isFailure: Schema.optional(F.callback<NonNullable<ClassifierOptions["isFailure"]>>())
}

/** What a promise threw, where `tryPromise` has wrapped it. This is the error that users' functions are asked about. */
export const thrownBy = (error: unknown): unknown =>
  Cause.isUnknownError(error) && error.cause !== undefined ? error.cause : error

/** Gives each error its verdict: by the user's options, then by those of `fallback`, then by the built-in table. */
export class Classifier {
  static readonly builtIn: Classifier = new Classifier({})
  private options: ClassifierOptions
  private readonly fallback: Classifier | undefined

  constructor(options: ClassifierOptions, fallback?: Classifier) {
    this.options = options
    this.fallback = fallback
  }

  update(options: ClassifierOptions): void {
    this.options = options
  }

  verdictOn(error: unknown): Verdict {
    return this.ownVerdictOn(error) ?? builtInVerdict(error) ?? "failure"
  }

  /** For code that must not throw, although a user's function may. */
  safeVerdictOn(error: unknown): Verdict {
    try {
      return this.verdictOn(error)
    } catch {
      return "failure"
    }
  }

  /** What the user's options say, if anything. A function that lists the work's errors would misjudge a timeout. */
  ownVerdictOn(error: unknown): Verdict | undefined {
    if (Cause.isTimeoutError(unwrapped(error)) || isRejection(error)) return undefined
    const { classify, isFailure } = this.options
    const verdict = classify?.(thrownBy(error))
    if (verdict !== undefined && !VERDICTS.includes(verdict)) {
      throw new Cause.IllegalArgumentError(
        `classify: expected "answer", "throttled", "unsent", "failure" or undefined, got ${Formatter.format(verdict)}`
      )
    }
    if (verdict !== undefined) return verdict
    return isFailure !== undefined && !isFailure(thrownBy(error)) ? "answer" : this.fallback?.ownVerdictOn(error)
  }
}
