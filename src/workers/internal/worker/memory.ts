// Runs in a worker, and decides between tasks whether it should be replaced before a task runs out of memory.
import * as Effect from "effect/Effect"
import { getHeapSpaceStatistics, getHeapStatistics } from "node:v8"
import { isMainThread } from "node:worker_threads"

/** The global symbol under which a worker's first code leaves its `Limits`. */
export const LIMITS_KEY = "effect-bulkhead/workers/limits"

export interface Limits {
  readonly heapLimitMb: number
  readonly memoryLimitMb: number
}

export interface MemoryMonitor {
  /** Cheap. It counts garbage too, so `true` only says that `isNearLimit` is worth its cost. */
  readonly needsCheck: () => boolean
  /** Collects garbage, and measures what is left. */
  readonly isNearLimit: Effect.Effect<boolean>
}

/** Of the memory that a new worker has free. Every task starts with about the other half. */
const CHECK_ABOVE = 0.5

/** Lower, or a worker that stayed just under `CHECK_ABOVE` would collect its garbage after every task. */
const REPLACE_ABOVE = 0.4

/** A task that needs more than half leaves less room for a leak: the next one must peak below this. */
const HIGHEST_PEAK = 0.8

/** Growth from one check to the next that is no more than noise. */
const NOISE = 0.01

/** Memory grows by only a few megabytes in this time, and a reading costs a good part of a trivial task. */
const READ_EVERY_MILLIS = 2

const MEGABYTE = 2 ** 20

/** What counts towards the heap's limit: whole pages, gaps included, but not those of the young generation. */
const heapBytes = (): number =>
  getHeapSpaceStatistics().reduce(
    (sum, space) => space.space_name === "new_space" ? sum : sum + space.space_size,
    0
  )

/** Resident memory belongs to the whole process, so a thread counts its own heap and Buffers. */
const totalBytes = (): number =>
  isMainThread ? process.memoryUsage.rss() : heapBytes() + getHeapStatistics().external_memory

/** Reads the share that is in use of what was free at first. Data that the worker's Layer loaded is no leak. */
const shareOf = (read: () => number, limit: number): () => number => {
  let base = read()
  return () => {
    const used = read()
    // The first reading includes the garbage of starting up.
    base = Math.min(base, used)
    return used >= limit ? 1 : (used - base) / (limit - base)
  }
}

/** The inspector is the one way to collect that needs no V8 flag, which a thread would have to set for its parent too. */
const collectGarbage = async (): Promise<void> => {
  const session = new (await import("node:inspector/promises")).Session()
  session.connect()
  await session.post("HeapProfiler.collectGarbage").finally(() => session.disconnect())
}

/** Call it when the worker is ready. */
export const makeMemoryMonitor = (limits: Limits): MemoryMonitor => {
  const heap = shareOf(heapBytes, limits.heapLimitMb * MEGABYTE)
  const total = shareOf(totalBytes, limits.memoryLimitMb * MEGABYTE)
  const used = (): number => {
    try {
      return Math.max(heap(), total())
    } catch {
      // Reading resident memory takes a file descriptor, and a worker that has none left is as good as full.
      return 1
    }
  }
  let readAt = -Infinity
  let peak = 0
  let keptBefore = Infinity
  return {
    needsCheck: () => {
      const now = performance.now()
      if (now - readAt < READ_EVERY_MILLIS) return false
      readAt = now
      peak = used()
      return peak > CHECK_ABOVE
    },
    isNearLimit: Effect.map(Effect.ignore(Effect.tryPromise(collectGarbage)), () => {
      const kept = used()
      const growth = kept - keptBefore
      keptBefore = kept
      return kept > REPLACE_ABOVE || (growth > NOISE && peak + growth > HIGHEST_PEAK)
    })
  }
}
