import type * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { Elements } from "../../internal/extension/remote.ts"
import { EPSILON, nowOn } from "../../internal/runtime/clock.ts"

/** A streamed answer on its way out. The server asks the Stream for more only once the client has taken the last chunk. */
export class Sending {
  private readonly elements: Elements
  private readonly clock: Clock.Clock
  private waitingSince: number | undefined = undefined

  constructor(elements: Elements, clock: Clock.Clock) {
    this.elements = elements
    this.clock = clock
  }

  watch<A, E, R>(pull: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> {
    return Effect.suspend(() => {
      this.waitingSince = undefined
      return Effect.map(this.elements.watch(pull), (chunk) => (this.waitingSince = nowOn(this.clock), chunk))
    })
  }

  /** Ends once the client has left one chunk waiting for `millis`. */
  untilStalled(millis: number): Effect.Effect<void> {
    return Effect.suspend(() => {
      const left = this.waitingSince === undefined ? millis : this.waitingSince + millis - nowOn(this.clock)
      return left < EPSILON ? Effect.void : Effect.flatMap(Effect.sleep(left), () => this.untilStalled(millis))
    })
  }
}

/** From the middleware to the handler's Stream. A middleware sees a streamed answer only as one Effect. */
export const CurrentSending = Context.Reference<Sending | undefined>("effect-bulkhead/RpcPolicy/Sending", {
  defaultValue: () => undefined
})
