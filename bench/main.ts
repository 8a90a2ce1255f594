// npm run bench [-- suite [text in a case's name]]
import { type ChildProcess, fork } from "node:child_process"
import { once } from "node:events"
import { mkdirSync, mkdtempSync, readdirSync, rmSync } from "node:fs"
import { cpus } from "node:os"
import { pathToFileURL } from "node:url"
import { compile } from "./harness/compile.ts"
import type { Case, Suite } from "./harness/suite.ts"

const WARM_UP_ROUNDS = 2
const ROUNDS = 9

const reply = (child: ChildProcess) =>
  new Promise<number>((resolve, reject) => {
    const died = () => reject(new Error(`A contender exited: ${child.spawnargs.slice(-3).join(" / ")}`))
    child.once("exit", died).once("message", (value: number) => {
      child.off("exit", died)
      resolve(value)
    })
  })

const compare = async (out: string, suite: string, { contenders, name, unit }: Case): Promise<void> => {
  const running: Array<{ contender: string; child: ChildProcess; values: Array<number> }> = []
  try {
    for (const contender of Object.keys(contenders)) {
      const child = fork(`${out}/bench/harness/contender.js`, [suite, name, contender], { execArgv: ["--expose-gc"] })
      running.push({ contender, child, values: [] })
      await reply(child)
    }
    for (let round = -WARM_UP_ROUNDS; round < ROUNDS; round++) {
      for (const { child, values } of running) {
        child.send("measure")
        const value = await reply(child)
        if (round >= 0) values.push(value)
      }
    }
  } finally {
    for (const { child } of running.filter(({ child }) => child.connected)) {
      child.disconnect()
      await once(child, "exit")
    }
  }
  const medians = running.map(({ values }) => values.sort((a, b) => a - b)[ROUNDS >> 1])
  const number = (value: number) => value.toLocaleString("en-US", { maximumSignificantDigits: 3 }).padStart(11)
  console.log(`\n${name} (${unit})`)
  running.forEach(({ contender, values }, index) =>
    console.log(
      `  ${contender.padEnd(34)}${number(medians[index])}  ${(medians[index] / medians[0]).toFixed(2).padStart(6)}x` +
        `   range ${number(values[0]).trim()} to ${number(values.at(-1)!).trim()}`
    )
  )
}

const suites = readdirSync("bench/suites").map((file) => file.replace(/\.ts$/, ""))
const [suite = "core", filter = ""] = process.argv.slice(2)
if (!suites.includes(suite)) throw new Error(`No suite "${suite}". Choose from: ${suites.join(", ")}`)

mkdirSync(".build", { recursive: true })
const out = mkdtempSync(".build/bench-")
try {
  compile(out)
  console.log(
    `Node ${process.version}, ${cpus().length} x ${cpus()[0].model}. Medians of ${ROUNDS} interleaved rounds.`
  )
  const { cases }: Suite = await import(pathToFileURL(`${out}/bench/suites/${suite}.js`).href)
  for (const one of cases.filter(({ name }) => name.includes(filter))) await compare(out, suite, one)
} finally {
  rmSync(out, { recursive: true })
}
