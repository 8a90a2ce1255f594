// A throwaway redis-server on a free loopback port. The example, the tests and the benchmark all start theirs here.
import { Effect, type Scope } from "effect"
import { Work } from "effect-bulkhead"
import { type ChildProcess, spawn, spawnSync } from "node:child_process"
import { once } from "node:events"
import { mkdtempSync, rmSync, writeFileSync } from "node:fs"
import { type AddressInfo, createServer } from "node:net"
import { tmpdir } from "node:os"
import { join } from "node:path"

export interface RedisServer {
  readonly url: string
  readonly port: number
  /** Kills it. It keeps only what a `SAVE` command wrote. */
  readonly stop: Effect.Effect<void>
  /** Kills it if it runs, and starts it again on the same port. */
  readonly restart: Effect.Effect<void>
  /** Its connections stay open, and nothing is answered until `thaw`. */
  readonly freeze: Effect.Effect<void>
  readonly thaw: Effect.Effect<void>
}

export const hasRedis: boolean = spawnSync("redis-server", ["--version"]).status === 0

export const HOW_TO_INSTALL =
  "redis-server is not installed. Install it with `apt-get install redis-server` or `brew install redis`."

export const freePort = async (): Promise<number> => {
  const server = createServer().listen(0, "127.0.0.1")
  await once(server, "listening")
  const { port } = server.address() as AddressInfo
  await once(server.close(), "close")
  return port
}

export interface ServerOptions {
  /** Lines of its configuration file. It is read again if the server has to try another port. */
  readonly config?: () => Promise<ReadonlyArray<string>> | ReadonlyArray<string>
  readonly sentinel?: boolean
}

const children = new Set<ChildProcess>()
const killAll = () => children.forEach((child) => child.kill("SIGKILL"))

const launch = (port: number, dir: string, { sentinel }: ServerOptions) =>
  new Promise<ChildProcess>((resolve, reject) => {
    const mode = sentinel ? ["--sentinel"] : ["--save", ""]
    const args = [join(dir, "redis.conf"), ...mode, "--bind", "127.0.0.1", "--port", `${port}`, "--dir", dir]
    const child = spawn("redis-server", args, { stdio: ["ignore", "pipe", "inherit"] })
    // Only while there are servers, as a test runner loads this module anew for each file.
    if (children.size === 0) process.once("exit", killAll)
    children.add(child)
    let log = ""
    child.stdout.on("data", (chunk) => {
      log = log.slice(-2000) + chunk
      if (/Ready to accept connections|Sentinel ID is/.test(log)) resolve(child)
    })
    child.once("error", (cause) => reject(new Error(HOW_TO_INSTALL, { cause })))
    child.once("close", () => {
      children.delete(child)
      if (children.size === 0) process.off("exit", killAll)
      reject(new Error(`redis-server exited:\n${log}`))
    })
  })

/** Another process can take a free port before the server binds it. */
const launchAnywhere = async (
  dir: string,
  options: ServerOptions,
  triesLeft = 3
): Promise<{ port: number; child: ChildProcess }> => {
  const port = await freePort()
  writeFileSync(join(dir, "redis.conf"), (await options.config?.() ?? []).join("\n"))
  return launch(port, dir, options).then(
    (child) => ({ port, child }),
    (error) => triesLeft > 1 ? launchAnywhere(dir, options, triesLeft - 1) : Promise.reject(error)
  )
}

const kill = async (child: ChildProcess): Promise<void> => {
  if (child.kill("SIGKILL")) await once(child, "exit")
}

const step = <A>(run: () => Promise<A>) => Effect.uninterruptible(Work.promise(run))

/** Runs until the Scope closes. It never reads Effect's Clock, so it works under TestClock too. */
export const redisServerWith = (options: ServerOptions): Effect.Effect<RedisServer, never, Scope.Scope> =>
  Effect.gen(function*() {
    const dir = yield* Effect.acquireRelease(
      Effect.sync(() => mkdtempSync(join(tmpdir(), "redis-"))),
      (dir) => Effect.sync(() => rmSync(dir, { recursive: true }))
    )
    const running = yield* Effect.acquireRelease(
      step(() => launchAnywhere(dir, options)),
      ({ child }) => step(() => kill(child))
    )
    return {
      url: `redis://127.0.0.1:${running.port}`,
      port: running.port,
      stop: step(() => kill(running.child)),
      restart: step(async () => {
        await kill(running.child)
        running.child = await launch(running.port, dir, options)
      }),
      freeze: Effect.sync(() => void running.child.kill("SIGSTOP")),
      thaw: Effect.sync(() => void running.child.kill("SIGCONT"))
    }
  })

export const redisServer: Effect.Effect<RedisServer, never, Scope.Scope> = redisServerWith({})
