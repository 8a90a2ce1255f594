import { outsideFibers } from "../../../internal/extension/admission.ts"
import type { Handling } from "./Handling.ts"

interface Storage {
  getStore(): Handling | undefined
  run(store: Handling, work: () => void): void
}

let storage: Storage | undefined

/** Loaded on first use, since the clients in this subpath run in browsers too. */
const openStorage = (): Storage => {
  const { AsyncLocalStorage } = process.getBuiltinModule("node:async_hooks")
  const opened = new AsyncLocalStorage<Handling>()
  outsideFibers.hasPass = () => opened.getStore()?.hasEnded === false
  return opened
}

/** Runs a handler so that no shedder refuses the calls that it makes. */
export const runAdmitted = (handling: Handling, handler: () => void): void =>
  (storage ??= openStorage()).run(handling, handler)
