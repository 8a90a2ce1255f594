import { Controller, type Range } from "./Controller.ts"
import type { Call } from "./SampleWindow.ts"

/** The algorithm of `Limit.adaptive`. */
export const adaptive = (range: Range): (call: Call) => number => {
  const controller = new Controller(range)
  return (call) => controller.next(call)
}
