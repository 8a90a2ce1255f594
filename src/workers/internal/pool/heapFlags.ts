// Makes `heapLimitMb` the limit, whatever flags the parent was started with.
import { getHeapStatistics, setFlagsFromString } from "node:v8"
import type { ResourceLimits, Worker } from "node:worker_threads"
import type { Settings } from "./options.ts"

/** Flags that win over a worker's own `--max-old-space-size`, or add to it. Node.js reads `_` as `-`. */
const HEAP_FLAG = /^--?max[-_](old[-_]space[-_]size([-_]percentage)?|heap[-_]size)(=|$)/

/** One argument in `NODE_OPTIONS`, where double quotes keep spaces. */
const ARGUMENT = /(?:[^ "]|"(?:\\.|[^"\\])*")+/g

const unquote = (argument: string): string => argument.replaceAll("\"", "")

const dropHeapFlags = (args: ReadonlyArray<string>): Array<string> =>
  args.filter((argument, index) => {
    // Of these flags, only the percentage can have its value as the next argument.
    const before = unquote(args[index - 1] ?? "")
    return !HEAP_FLAG.test(unquote(argument)) && !(HEAP_FLAG.test(before) && before.endsWith("percentage"))
  })

/**
 * The young generation is three of these, on top of `heapLimitMb`. V8 sizes it by the machine, which would let a small
 * worker's garbage outgrow its `memoryLimitMb`.
 */
const semiSpaceMb = (heapLimitMb: number): number => Math.min(2 ** Math.floor(Math.log2(heapLimitMb / 8)), 64)

/** The later of two flags wins, and any wins over `NODE_OPTIONS`. So only `execArgv` can resize the young generation. */
export const processFlags = ({ execArgv, heapLimitMb }: Settings): Array<string> => [
  `--max-semi-space-size=${semiSpaceMb(heapLimitMb)}`,
  ...dropHeapFlags(execArgv),
  `--max-old-space-size=${heapLimitMb}`
]

export const withoutHeapFlags = (env: NodeJS.ProcessEnv): NodeJS.ProcessEnv => ({
  ...env,
  NODE_OPTIONS: env.NODE_OPTIONS && dropHeapFlags(env.NODE_OPTIONS.match(ARGUMENT) ?? []).join(" ")
})

export const threadLimits = ({ heapLimitMb }: Settings): ResourceLimits => ({
  maxOldGenerationSizeMb: heapLimitMb,
  maxYoungGenerationSizeMb: 3 * semiSpaceMb(heapLimitMb)
})

const parentSetsOldSpace = [...process.execArgv, process.env.NODE_OPTIONS].some((flags) =>
  /max[-_]old[-_]space[-_]size/.test(flags ?? "")
)

let startingThreads = 0

/**
 * V8's flags belong to the whole process, and its `--max-old-space-size` wins over a thread's `resourceLimits`. V8 reads
 * it only when it creates a heap, so it is cleared while a thread starts, and then set to this heap's limit again for
 * the program's other threads.
 */
export const startWithOwnHeap = (start: () => Worker): Worker => {
  if (!parentSetsOldSpace) return start()
  const restore = (): void => {
    const megabytes = Math.floor(getHeapStatistics().heap_size_limit / 2 ** 20)
    if (--startingThreads === 0) setFlagsFromString(`--max-old-space-size=${megabytes}`)
  }
  if (startingThreads++ === 0) setFlagsFromString("--max-old-space-size=0")
  try {
    const thread = start()
    void new Promise((resolve) => thread.once("online", resolve).once("exit", resolve)).then(restore)
    return thread
  } catch (error) {
    restore()
    throw error
  }
}
