// Runs the steps of docs/guide.md, and checks what the page says of each.
import { deepStrictEqual, match } from "node:assert"
import { setTimeout } from "node:timers/promises"

const printed: Array<unknown> = []
console.log = (...parts) => printed.push(...parts)

await import("./guide/first.ts")
await import("./guide/check.ts")
deepStrictEqual(printed, [["TimeoutError", "TimeoutError", "BulkheadError"], "Checkout survived"])

process.env.PORT = "0"
await import("./guide/server.ts")
const address = () => /http:\/\/127\.0\.0\.1:\d+/.exec(printed.join(" "))?.[0]
while (address() === undefined) await setTimeout(10)

const get = async (path: string) => (await fetch(address() + path)).text()
deepStrictEqual(await get("/estimate"), "tomorrow")
match(await get("/status"), /"api".*"courier"/s)
process.exit()
