/**
 * The types of what a simulation is given. `Simulation` exports them too.
 *
 * @module
 */
import type * as Duration from "effect/Duration"
import type * as Effect from "effect/Effect"
import type * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import type { Arrivals } from "./Arrivals.ts"

/** One request of a workload. */
export interface Arrival {
  /** Counts the workload's requests from 0. */
  readonly index: number
  /** The instance that serves it. They take turns. */
  readonly instance: number
  /** Milliseconds from the start. */
  readonly at: number
}

/** One kind of request. */
export interface Workload<R = never> {
  readonly arrivals: Arrivals
  /** Other arrivals, each from its time on. */
  readonly changes?: ReadonlyArray<{ readonly at: Duration.Input; readonly arrivals: Arrivals }> | undefined
  readonly run: Effect.Effect<unknown, unknown, R> | ((arrival: Arrival) => Effect.Effect<unknown, unknown, R>)
}

/** How far a long run has come. Times are simulated milliseconds. */
export interface Progress {
  readonly elapsed: number
  readonly duration: number
  readonly requests: number
}

/** What to simulate. Name one with `satisfies Scenario<unknown>`, which keeps its names and services in its type. */
export interface Scenario<R = never> {
  /** How long requests arrive for: up to 30 days. */
  readonly duration: Duration.Input
  readonly workloads: Readonly<Record<string, Workload<R>>>
  /** Your service. It is built afresh for each instance. */
  readonly layer?: Layer.Layer<never, unknown, R> | undefined
  /** Built once, and provided to every instance. */
  readonly shared?: Layer.Layer<never, unknown> | undefined
  /** They take requests in turn, and each has its own metrics and status. Default: 1. */
  readonly instances?: number | undefined
  /** Decides arrivals, fakes, `Chaos` and the layers' `Random`, retry jitter included. Default: 1. */
  readonly seed?: number | string | undefined
  /** The length of a slice of the result. Default: a second, and longer for a run of over 10 minutes. */
  readonly slice?: Duration.Input | undefined
  /** How long work may go on after the last arrival before it counts as unfinished. Default: 1 minute. */
  readonly settle?: Duration.Input | undefined
  /** Numbers of your own, such as an adaptive limit, to read at the end of each slice. */
  readonly gauges?: Readonly<Record<string, Effect.Effect<number, never, R>>> | undefined
  /** Runs in each instance from the start, to do what an operator would: sleep, then resize a bulkhead. */
  readonly script?: Effect.Effect<unknown, never, R> | undefined
  /** Whether the layers and workloads log. Default: `false`. */
  readonly logs?: boolean | undefined
  /** Called every two real seconds. Default: a line on stderr. */
  readonly onProgress?: ((progress: Progress) => void) | undefined
}

/** A scenario, or an Effect that makes policies and fakes inside the simulation and returns one. */
export type Input<S, E = never> = S | Effect.Effect<S, E, Scope.Scope>

// The types below derive the return type of `Simulation.run` from its scenario. They cannot constrain the argument:
// TypeScript would check them before it has inferred an inline `Layer.merge(...)`, and refuse it.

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

/** The services that a scenario needs and its layers do not provide. */
export type Unmet<S> = [Missing<S>] extends [never] ? never : NotInScenarioLayer<Missing<S>>

/** How a scenario's layers can fail. */
export type LayerError<S> = Layer.Error<LayerAt<S, "layer" | "shared">>

/** The names of a scenario's workloads or gauges. */
export type Names<S, Key extends string> = [Field<S, Key>] extends [never] ? never : keyof Field<S, Key> & string
