import { type AsyncHook, createHook } from "node:async_hooks"
import { SimulationError } from "../SimulationError.ts"

/** Node's names for what waits on the outside world. Pipes and terminals are left out, so that printing works. */
const IO = /^(FSREQ|TCP|UDP|PIPECONNECT|GET\w+REQWRAP|QUERYWRAP|HTTPCLIENT|PROCESSWRAP|WORKER$)/

const busySockets = (): number => process.getActiveResourcesInfo().filter((type) => type === "TCPSocketWrap").length

export const ADVICE: string =
  "Simulated time cannot wait for that. Replace it with a FakeDependency, or wait with Effect.sleep."

/** Watches simulated code for microtasks, which must run before time moves, and for real waits, which are an error. */
export class AsyncMonitor {
  /** Whether the code that runs now belongs to the simulation. */
  inside = false
  /** A microtask or a tick may be queued. */
  pending = false
  private ticked = false
  private readonly hook: AsyncHook

  private readonly fail: (error: SimulationError) => void
  private sockets = 0
  /** Jobs of `node:crypto`. Only afterwards does one show whether it went to another thread. */
  private jobs: Array<object> = []

  constructor(fail: (error: SimulationError) => void) {
    this.fail = fail
    this.hook = createHook({
      init: (_id, type, _trigger, resource) => {
        if (!this.inside || type === "effect/Fiber") return
        if (type === "PROMISE" || type === "Microtask") this.pending = true
        else if (type === "TickObject") this.pending = this.ticked = true
        else if (type === "Timeout" || type === "Immediate") this.refuse(`a real timer (${type})`)
        else if (IO.test(type)) this.refuse(`real I/O (${type})`)
        else if (type.endsWith("REQUEST")) this.jobs.push(resource)
      },
      promiseResolve: () => {
        if (this.inside) this.pending = true
      }
    }).enable()
  }

  enter(): void {
    this.sockets = busySockets()
    this.inside = true
  }

  leave(): void {
    this.inside = false
    // A request over an idle pooled connection creates no async resource, so the hook misses it.
    if (busySockets() > this.sockets) this.refuse("real I/O (on an open connection)")
    if (this.jobs.some((job) => "ondone" in job)) this.refuse("work on another thread (crypto)")
    this.jobs = []
  }

  /** Calls back once the microtask queue is empty: Node runs a tick that a microtask queued only after all the others. */
  afterMicrotasks(then: () => void): void {
    const drained = (): void => {
      // A tick of the simulated code may still follow this one, or may have queued more microtasks.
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

  /** Node's own frames come first in the stack, which has to be deep enough to reach the user's code. */
  private refuse(what: string): void {
    const limit = Error.stackTraceLimit
    Error.stackTraceLimit = 30
    this.fail(new SimulationError(`The simulated code started ${what}. ${ADVICE}`))
    Error.stackTraceLimit = limit
  }
}
