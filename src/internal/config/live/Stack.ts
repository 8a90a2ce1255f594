import * as Result from "effect/Result"
import type * as Schema from "effect/Schema"
import { decode, type Problem } from "../../options/check.ts"
import { makeTarget, type Target } from "../settings.ts"
import { type Change, underChanges } from "./Change.ts"
import { type Effective, effectiveOptions } from "./effective.ts"
import { problemOf } from "./vet.ts"

/** Something whose options can change. `base` is those in its code, checked. */
export interface Subject<A> {
  readonly name: string
  /** Which line of the status shows it. Default: `"process"`. */
  readonly scope?: "process" | "fleet" | undefined
  readonly schema: Schema.Codec<A, unknown>
  readonly base: A
  /** Options, such as `"bulkhead.limit"`, that stay as its code has them. */
  readonly fixed?: ReadonlyArray<string> | undefined
  /** Only to be shown: each policy applies its own. */
  readonly defaults?: ((options: A) => object) | undefined
}

/** What lies over the code, lowest first. */
export interface Layers {
  readonly configured: ReadonlyArray<Change>
  readonly updates: ReadonlyArray<Change>
  readonly controls: ReadonlyArray<Change>
}

export interface Resolved<A> {
  readonly options: A
  /** Only the controls that were accepted. */
  readonly layers: Layers
  /** What is wrong with the others. */
  readonly problems: ReadonlyArray<Problem>
}

const inOrder = ({ configured, controls, updates }: Layers): Array<Change> => [...configured, ...updates, ...controls]

/** Works out a subject's options from their sources. It has no state but what it has learnt from the Schema. */
export class Stack<A> {
  private readonly subject: Subject<A>
  private known: Target | undefined = undefined

  constructor(subject: Subject<A>) {
    this.subject = subject
  }

  /** What is wrong with a change by itself. */
  vet({ source, values }: Change): Array<Problem> {
    const problems = values.flatMap((assignment) => problemOf(this.target, assignment, source) ?? [])
    return [...new Map(problems.map((problem) => [JSON.stringify(problem), problem])).values()]
  }

  /** What is wrong with the layers, now or once their controls have gone. */
  check(layers: Layers): Array<Problem> {
    const beneath = this.optionsOf({ ...layers, controls: [] })
    const result = Result.isFailure(beneath) || layers.controls.length === 0 ? beneath : this.optionsOf(layers)
    return Result.isFailure(result) ? result.failure : []
  }

  /**
   * The layers beneath the controls have been checked. A control may come from a process with other code, or rest on
   * one that has expired, so it is left out if it does not fit.
   */
  resolve(layers: Layers): Resolved<A> {
    const problemsWith = (controls: ReadonlyArray<Change>): Array<Problem> =>
      this.check({ ...layers, controls: layers.controls.filter((control) => controls.includes(control)) })
    const sound = layers.controls.filter((control) => this.vet(control).length === 0)
    const kept = sound.length === 0 || problemsWith(sound).length === 0 ? sound : []
    // A later control can be what makes an earlier one fit.
    const nextThatFits = () => sound.find((each) => !kept.includes(each) && problemsWith([...kept, each]).length === 0)
    for (let next = nextThatFits(); next !== undefined; next = nextThatFits()) kept.push(next)
    const accepted = { ...layers, controls: layers.controls.filter((control) => kept.includes(control)) }
    return {
      options: Result.getOrThrow(this.optionsOf(accepted)),
      layers: accepted,
      problems: layers.controls.filter((control) => !kept.includes(control))
        .flatMap((control) => sound.includes(control) ? problemsWith([...kept, control]) : this.vet(control))
    }
  }

  /** `over` lies over every layer, and needs no check. */
  describe({ layers, options }: Resolved<A>, over: ReadonlyArray<Change> = []): Array<Effective> {
    const { base, defaults } = this.subject
    const all = { base, defaults: defaults?.(options), options: underChanges(options, over) }
    return effectiveOptions(this.target, all, [...inOrder(layers), ...over])
  }

  private get target(): Target {
    const { base, fixed, name, schema } = this.subject
    return this.known ??= makeTarget(name, schema, base, fixed)
  }

  private optionsOf(layers: Layers): Result.Result<A, Array<Problem>> {
    const { base, schema } = this.subject
    const changes = inOrder(layers)
    return changes.length === 0 ? Result.succeed(base) : decode(schema, underChanges(base, changes))
  }
}
