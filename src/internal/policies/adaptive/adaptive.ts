import type * as Limit from "../../../Limit.ts"
import { Controller } from "./Controller.ts"

/** The algorithm of `Limit.adaptive`. */
export const adaptive = (bounds: Limit.Bounds): Limit.Algorithm => {
  const controller = new Controller(bounds)
  return (sample) => controller.next(sample)
}
