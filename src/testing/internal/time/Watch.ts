import { type AsyncHook, createHook } from "node:async_hooks"
import { SimulationError } from "../SimulationError.ts"

/** Node's names for what waits on the outside world. Pipes and terminals are left out, so that printing works. */
const REAL = /^(Timeout$|Immediate$|FSREQ|TCP|UDP|PIPECONNECT|GET\w+REQWRAP|QUERYWRAP|HTTPCLIENT|PROCESSWRAP|WORKER$)/

export const ADVICE: string =
  "Simulated time cannot wait for that. Replace it with a FakeDependency, or wait with Effect.sleep."

/** Sees what simulated code asks of Node: microtasks, which must run before time moves, and real waits, which cannot. */
export class Watch {
  /** Whether the code that runs now belongs to the simulation. */
  inside = false
  /** A microtask or a tick may be queued. */
  pending = false
  private ticked = false
  private readonly hook: AsyncHook

  constructor(fail: (error: SimulationError) => void) {
    this.hook = createHook({
      init: (_id, type) => {
        if (!this.inside || type === "effect/Fiber") return
        if (type === "PROMISE" || type === "Microtask") this.pending = true
        else if (type === "TickObject") this.pending = this.ticked = true
        else if (REAL.test(type)) {
          const what = type === "Timeout" || type === "Immediate" ? "a real timer" : "real I/O"
          // Made here, so that its stack shows the culprit.
          const limit = Error.stackTraceLimit
          Error.stackTraceLimit = 30
          fail(new SimulationError(`The simulated code started ${what} (${type}). ${ADVICE}`))
          Error.stackTraceLimit = limit
        }
      },
      promiseResolve: () => {
        if (this.inside) this.pending = true
      }
    }).enable()
  }

  /** Calls back once the microtask queue is empty: Node runs a tick that a microtask queued only after all the others. */
  drain(then: () => void): void {
    const drained = (): void => {
      // Somebody else's tick can come after this one, or have queued microtasks of its own.
      this.pending = this.ticked
      this.ticked = false
      then()
    }
    queueMicrotask(() => {
      const { ticked } = this
      process.nextTick(drained)
      this.ticked = ticked
    })
  }

  stop(): void {
    this.hook.disable()
  }
}
