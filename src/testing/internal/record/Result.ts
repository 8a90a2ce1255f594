import * as Cause from "effect/Cause"
import type * as Duration from "effect/Duration"
import * as Schema from "effect/Schema"
import { checkNow } from "../../../internal/options/check.ts"
import * as F from "../../../internal/options/fields.ts"
import { formatMillis } from "../../../internal/runtime/clock.ts"
import type { Period, Result as PublicResult } from "../../Measurements.ts"
import { notesOf, periodTables } from "../report/tables.ts"
import { toText } from "../report/text.ts"
import type { Recording } from "./Recording.ts"

const Range = Schema.Struct({ from: F.anyDuration, to: F.anyDuration })

/** Its fields are plain data, so two results can be compared, and one can be saved as JSON. */
export class Result implements PublicResult {
  readonly total: Period
  readonly slices: ReadonlyArray<Period>
  readonly leaks: ReadonlyArray<string>
  readonly warnings: ReadonlyArray<string>
  readonly instances: number
  readonly #recording: Recording

  constructor(recording: Recording, leaks: ReadonlyArray<string>, instances: number) {
    this.#recording = recording
    this.total = recording.period(0, recording.slices)
    this.slices = Array.from({ length: recording.slices }, (_, index) => recording.period(index, index + 1))
    this.leaks = leaks
    this.warnings = recording.warnings
    this.instances = instances
  }

  between(start: Duration.Input, end: Duration.Input = this.total.to): Period {
    const { duration, slice, slices } = this.#recording
    const { from, to } = checkNow("a period", Range, { from: start, to: end })
    const [first, last] = [from, to].map((at) => at === duration ? slices : Math.round(at / slice * 1e6) / 1e6)
    if (Number.isInteger(first) && Number.isInteger(last) && first < last && to <= duration) {
      return this.#recording.period(first, last)
    }
    throw new Cause.IllegalArgumentError(
      `A period has to cover whole slices of ${formatMillis(slice)} within the ${formatMillis(duration)} simulated, ` +
        `got ${formatMillis(from)} to ${formatMillis(to)}. Change the period, or the scenario's slice.`
    )
  }

  toString(): string {
    return [...periodTables(this.total).map(toText), ...notesOf(this)].join("\n\n")
  }

  [Symbol.for("nodejs.util.inspect.custom")](): string {
    return this.toString()
  }
}
