import type * as Effect from "effect/Effect"
import type * as Layer from "effect/Layer"

// What a scenario's type says about its run. These go in the return type: as constraints on the argument they would be
// checked before TypeScript has inferred an inline `Layer.merge(...)`, and refuse it.

type Field<S, Key extends string> = S extends unknown ? Key extends keyof S ? NonNullable<S[Key]> : never : never

type Values<A> = A extends unknown ? A[keyof A] : never

type LayerAt<S, Key extends string> = Extract<Field<S, Key>, Layer.Any>

type Needs<Task> = Task extends Effect.Effect<unknown, unknown, infer R> ? R
  : Task extends (...args: never) => Effect.Effect<unknown, unknown, infer R> ? R
  : never

type Tasks<S> = Field<Values<Field<S, "workloads">>, "run"> | Values<Field<S, "gauges">> | Field<S, "script">

type Missing<S> = Exclude<
  Exclude<Needs<Tasks<S>>, Layer.Success<LayerAt<S, "layer">>> | Layer.Services<LayerAt<S, "layer">>,
  Layer.Success<LayerAt<S, "shared">>
>

/** Add `Service` to the scenario's `layer` or `shared`. A simulation takes no services from the code that runs it. */
export interface NotInScenarioLayer<Service> {
  readonly missing: Service
}

export type Unmet<S> = [Missing<S>] extends [never] ? never : NotInScenarioLayer<Missing<S>>

export type LayerError<S> = Layer.Error<LayerAt<S, "layer" | "shared">>

export type Names<S, Key extends string> = [Field<S, Key>] extends [never] ? never : keyof Field<S, Key> & string
