// A throwaway PostgreSQL on a free loopback port, for the tests and the benchmark.
import { execFileSync, spawn, spawnSync } from "node:child_process"
import { once } from "node:events"
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { freePort } from "../../examples/fleet/redisServer.ts"

const DEBIAN = "/usr/lib/postgresql"

/** Debian keeps the server's programs off the PATH. */
const directory = [...existsSync(DEBIAN) ? readdirSync(DEBIAN).map((version) => join(DEBIAN, version, "bin")) : [], ""]
  .find((directory) => spawnSync(join(directory, "initdb"), ["--version"]).status === 0)

export const hasPostgres: boolean = directory !== undefined

export const HOW_TO_INSTALL =
  "PostgreSQL is not installed. Install it with `apt-get install postgresql` or `brew install postgresql`."

const idOfNobody = (flag: string) => Number(execFileSync("id", [flag, "nobody"], { encoding: "utf8" }))

export interface PostgresServer {
  readonly port: number
  readonly stop: () => Promise<void>
}

const SETTINGS = ["listen_addresses=127.0.0.1", "unix_socket_directories=", "fsync=off", "deadlock_timeout=20ms"]

export const startPostgres = async (triesLeft = 3): Promise<PostgresServer> => {
  if (directory === undefined) throw new Error(HOW_TO_INSTALL)
  const data = mkdtempSync(join(tmpdir(), "postgres-"))
  // PostgreSQL refuses to run as root.
  const user = process.getuid?.() === 0 ? { uid: idOfNobody("-u"), gid: idOfNobody("-g") } : undefined
  if (user !== undefined) chownSync(data, user.uid, user.gid)
  const options = { ...user, cwd: data, env: { ...process.env, LC_ALL: "C" } }
  const init = ["-D", data, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync"]
  execFileSync(join(directory, "initdb"), init, { ...options, stdio: "pipe" })

  const port = await freePort()
  const args = ["-D", data, "-p", `${port}`, ...SETTINGS.flatMap((setting) => ["-c", setting])]
  const child = spawn(join(directory, "postgres"), args, { ...options, stdio: ["ignore", "ignore", "pipe"] })
  // Unlike SIGKILL, this ends its other processes too.
  const quit = () => child.kill("SIGQUIT")
  process.once("exit", quit)
  const exited = once(child, "exit")
  const stop = async () => {
    process.off("exit", quit)
    quit()
    await exited
    rmSync(data, { recursive: true })
  }
  let log = ""
  const isReady = await new Promise<boolean>((resolve) => {
    child.stderr.on("data", (chunk) => {
      log = log.slice(-2000) + chunk
      if (log.includes("ready to accept connections")) resolve(true)
    })
    void exited.then(() => resolve(false))
  })
  if (isReady) return { port, stop }
  await stop()
  // Another process can take a free port before the server binds it.
  if (triesLeft > 1) return startPostgres(triesLeft - 1)
  throw new Error(`postgres exited:\n${log}`)
}
