import { ok } from "node:assert"

/** The shortest window that any quota has, in milliseconds. A longer one only allows less. */
export const WINDOW = 100

/** The limits that a compartment has been given. */
export interface Limits {
  readonly mode: "enforce" | "observe" | "off"
  readonly permits: number
  readonly perKey: number
  /** The most permits of the partition of that name. */
  readonly small: number
  readonly seats: number
  readonly calls: number
  readonly tokens: number
}

/** What a caller asks for. */
export interface Request {
  /** When it was made, from `tick`. */
  readonly since: number
  readonly key: string | undefined
  readonly partition: string | undefined
  readonly weight: number
  readonly tokens: number
}

export interface Visit {
  /** The upstream charges no more than this for the request. */
  readonly charge: (tokens: number) => void
  readonly end: () => void
}

let ticks = 0

/** Orders events that happen at one instant. */
export const tick = (): number => ++ticks

/**
 * What stands behind one compartment. It counts the work that reaches it, and knows nothing of the library's counters.
 * A request may have been admitted at any moment since it was made, so it answers to the loosest limits of that time.
 */
export class Upstream {
  readonly name: string
  isDrained = false
  /** All the work that runs, whatever its mode. */
  busy = 0
  private readonly complain: (fault: string) => void
  private history: Array<{ readonly limits: Limits; until: number }> = []
  private readonly running = new Set<Request>()
  private starts: Array<{ readonly at: number; tokens: number }> = []

  constructor(name: string, complain: (fault: string) => void) {
    this.name = name
    this.complain = complain
  }

  /** The former limits hold too, until the function that this returns says that the change is over. */
  expect(limits: Limits): () => void {
    const former = this.history.at(-1)
    this.history = [...this.history.slice(-200), { limits, until: Infinity }]
    return () => former && (former.until = tick())
  }

  begin(request: Request, now: number): Visit {
    const inForce = this.history.filter(({ until }) => until > request.since).map(({ limits }) => limits)
    ok(inForce.length < 200, "A request has outlived the history of its limits")
    const own = { ...request }
    const start = { at: now, tokens: request.tokens }
    this.busy++
    if (inForce.every(({ mode }) => mode === "enforce")) {
      this.running.add(own)
      // A microsecond is a rounding error.
      this.starts = [...this.starts.filter(({ at }) => at > now - WINDOW + 0.002), start]
      this.judge(request, inForce)
    }
    return {
      charge: (tokens) => start.tokens = Math.min(start.tokens, tokens),
      end: () => {
        this.busy--
        this.running.delete(own)
      }
    }
  }

  private judge({ key, partition }: Request, inForce: Array<Limits>): void {
    const running = [...this.running]
    const weightOf = (requests: Array<Request>) => requests.reduce((sum, { weight }) => sum + weight, 0)
    const seen = {
      permits: weightOf(running),
      perKey: key === undefined ? 0 : weightOf(running.filter((other) => other.key === key)),
      small: partition === "small" ? weightOf(running.filter((other) => other.partition === partition)) : 0,
      seats: running.length,
      calls: this.starts.length,
      tokens: this.starts.reduce((sum, { tokens }) => sum + tokens, 0)
    }
    for (const what of Object.keys(seen) as Array<keyof typeof seen>) {
      const limit = Math.max(...inForce.map((limits) => limits[what]))
      if (seen[what] > limit) this.complain(`${this.name} passed its limit of ${what}: ${seen[what]} of ${limit}`)
    }
    if (this.isDrained) this.complain(`${this.name} got work after its drain`)
  }
}
