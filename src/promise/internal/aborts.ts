const listeners = new WeakMap<AbortSignal, Set<() => void>>()

/**
 * Runs `listener` when `signal` aborts, until the result is called. The signal gets one listener for all calls, as Node
 * warns of a leak from the eleventh, and a whole batch often shares a signal.
 */
export const onAbort = (signal: AbortSignal, listener: () => void): () => void => {
  const all = listeners.get(signal) ?? new Set()
  if (!listeners.has(signal)) {
    listeners.set(signal, all)
    // The newest goes first, or a permit that an older call frees would start a waiter that is about to be aborted.
    signal.addEventListener("abort", () => [...all].reverse().forEach((each) => each()), { once: true })
  }
  all.add(listener)
  return () => all.delete(listener)
}
