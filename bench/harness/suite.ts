/** One contender, ready to run. */
export interface Trial {
  /** One round. Lower is better. */
  readonly measure: () => Promise<number>
  readonly close?: () => Promise<void>
}

export interface Case {
  readonly name: string
  /** What `measure` returns, such as "ns/call". */
  readonly unit: string
  /** Each is set up in a process of its own. Ratios are to the first. */
  readonly contenders: Readonly<Record<string, () => Promise<Trial>>>
}

/** A file in `bench/suites` exports `cases`. */
export interface Suite {
  readonly cases: ReadonlyArray<Case>
}

/** A round that times `run`, which makes `calls` calls. */
export const nanosPerCall = (calls: number, run: () => Promise<unknown>) => async (): Promise<number> => {
  const start = performance.now()
  await run()
  return (performance.now() - start) * 1e6 / calls
}
