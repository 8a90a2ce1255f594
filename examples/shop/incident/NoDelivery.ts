import { Layer } from "effect"
import { Policy } from "effect-bulkhead"
import { Delivery } from "../policies.ts"

const none = Policy.pipeline()

/** The same shop with no policy at all around its delivery calls. */
export const NoDelivery = Layer.mock(Delivery, {
  protect: none,
  with: () => none,
  rateLimit: undefined,
  fleet: undefined
})
