import * as Arr from "effect/Array"
import { setTimeout as sleep } from "node:timers/promises"
import { Connection } from "./Connection.ts"
import { discover, firstAnswer, type Layout } from "./discover.ts"
import { type Address, type Credentials, format, type Settings } from "./settings.ts"
import { slotOf } from "./slots.ts"

/** The least time between two connections to one server. Meanwhile commands fail as the last one did. */
const RECONNECT_AFTER = 100

/** After a Sentinel's failover the old primary can take writes for many seconds, with no error to show it. */
const SENTINEL_POLL = 1000

/** How long commands wait for that poll, so that silent Sentinels do not hold up a primary that answers. */
const SENTINEL_WAIT = 100

export const sameAddress = (a: Address, b: Address): boolean => a.port === b.port && a.host === b.host

/** Knows where the primaries are, and keeps one shared connection to each server in use. */
export class Topology {
  readonly settings: Settings
  private readonly connections = new Map<string, { readonly connection: Connection; replaceAt: number }>()
  private known: Layout | undefined = undefined
  private suspect = true
  private askedAt = 0
  private asking: Promise<Layout> | undefined = undefined
  private polling: Promise<unknown> | undefined = undefined
  private closed = false

  constructor(settings: Settings) {
    this.settings = settings
  }

  /** Asks again if the layout is suspect. If nobody answers the last one stands: a primary outlives its Sentinels. */
  async layout(): Promise<Layout> {
    const { known } = this
    if (known === undefined) return this.refresh()
    if (this.suspect) return this.refresh().catch(() => known)
    if (known.mode !== "sentinel" || performance.now() < this.askedAt + SENTINEL_POLL) return known
    await (this.polling ??= Promise.race([this.refresh().catch(() => {}), sleep(SENTINEL_WAIT)]))
    return this.known ?? known
  }

  /** Any primary, if there is no key. A slot that nobody serves goes to any as well, which says so. */
  async primaryOf(key: string | undefined): Promise<Address> {
    const { ranges } = await this.layout()
    const slot = key === undefined || ranges.length === 1 ? 0 : slotOf(key)
    return (ranges.find(({ from, to }) => from <= slot && slot <= to) ?? ranges[0]).primary
  }

  async primaries(): Promise<Array<Address>> {
    return Arr.dedupeWith((await this.layout()).ranges.map(({ primary }) => primary), sameAddress)
  }

  async connect(): Promise<void> {
    await Promise.all((await this.primaries()).map((primary) => this.connectionTo(primary).ready))
  }

  /** Has the next command ask for the layout first. */
  invalidate(): void {
    this.suspect = true
  }

  connectionTo(address: Address, credentials?: Credentials): Connection {
    if (this.closed) throw new Error("The Redis connection's layer is closed")
    const last = this.connections.get(format(address))
    if (last !== undefined && performance.now() < last.replaceAt) return last.connection
    const connection = new Connection(address, this.settings, credentials)
    const entry = { connection, replaceAt: Infinity }
    this.connections.set(format(address), entry)
    connection.closed.addEventListener("abort", () => {
      entry.replaceAt = performance.now() + (connection.dropped ? 0 : RECONNECT_AFTER)
      if (this.known?.ranges.some(({ primary }) => sameAddress(primary, address))) this.invalidate()
    })
    return connection
  }

  close(): void {
    this.closed = true
    this.closeAllBut([], "the connection's layer is closed")
  }

  private refresh(): Promise<Layout> {
    return this.asking ??= this.ask().finally(() => {
      this.asking = this.polling = undefined
      this.suspect = false
      this.askedAt = performance.now()
    })
  }

  private async ask(): Promise<Layout> {
    const { known, settings: { addresses, primaryName, sentinelCredentials } } = this
    const learned = known?.sources ?? []
    // For one server the given address comes first, because it is where every other process looks.
    const sources = known?.mode === "standalone" ? [...addresses, ...learned] : [...learned, ...addresses]
    const layout = await firstAnswer(Arr.dedupeWith(sources, sameAddress), async (source) =>
      discover(
        this.connectionTo(source, sentinelCredentials),
        known?.primaryName ?? primaryName,
        (address) => this.connectionTo(address)
      ))
    this.known = layout
    const inUse = [...addresses, ...layout.sources, ...layout.ranges.map(({ primary }) => primary)]
    this.closeAllBut(inUse, "it is no longer a primary")
    return layout
  }

  private closeAllBut(kept: ReadonlyArray<Address>, reason: string): void {
    for (const [key, { connection }] of this.connections) {
      if (kept.some((address) => sameAddress(address, connection.address))) continue
      connection.close(reason)
      this.connections.delete(key)
    }
  }
}
