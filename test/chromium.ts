import { existsSync } from "node:fs"
import { delimiter, join } from "node:path"
import { chromium } from "playwright-core"

export const chromiumPath: string | undefined = (process.env.PATH ?? "").split(delimiter)
  .flatMap((folder) => ["chromium", "chromium-browser", "google-chrome"].map((name) => join(folder, name)))
  .find((file) => existsSync(file))

const QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]

export const launch = (...args: Array<string>) =>
  chromium.launch({ executablePath: chromiumPath!, args: ["--disable-gpu", "--no-first-run", ...QUIET, ...args] })
