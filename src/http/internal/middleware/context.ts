import { hasPassedShedder, outsideFibers } from "../../../internal/extension/admission.ts"
import { runningRequest, type Whose, whoseCall } from "../../../internal/extension/request.ts"
import type { AnyFiber } from "../../../internal/runtime/clock.ts"
import type { Handling } from "./Handling.ts"

/** What the calls that a handler makes take from its request. */
interface Request extends Whose {
  readonly handling: Handling
  readonly hasPass: boolean
}

interface Storage {
  getStore(): Request | undefined
  run(store: Request, work: () => void): void
}

let storage: Storage | undefined

/** A timer or a pooled connection keeps the context of the request that made it, long after that has ended. */
const liveRequest = (): Request | undefined => {
  const request = storage?.getStore()
  return request?.handling.hasEnded === false ? request : undefined
}

/** Loaded on first use, since the clients in this subpath run in browsers too. */
const openStorage = (): Storage => {
  const { AsyncLocalStorage } = process.getBuiltinModule("node:async_hooks")
  outsideFibers.hasPass = () => liveRequest()?.hasPass === true
  runningRequest.whose = liveRequest
  return new AsyncLocalStorage<Request>()
}

/** Runs a handler so that its calls have the request's key and priority, and no shedder refuses them if one admitted it. */
export const runHandler = (fiber: AnyFiber, handling: Handling, handler: () => void): void => {
  const { key, priority } = whoseCall(fiber)
  const hasPass = hasPassedShedder(fiber)
  // On Node 20 a storage that is in use slows every promise of the process.
  if (key === undefined && priority === undefined && !hasPass) return handler()
  const outer = liveRequest()
  storage ??= openStorage()
  storage.run({
    handling,
    key: key ?? outer?.key,
    priority: priority ?? outer?.priority,
    hasPass: hasPass || outer?.hasPass === true
  }, handler)
}
