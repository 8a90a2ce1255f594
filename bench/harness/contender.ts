// One contender's process: it measures a round whenever the parent asks.
import type { Suite } from "./suite.ts"

const [suite, caseName, contender] = process.argv.slice(2)
const { cases }: Suite = await import(`../suites/${suite}.js`)
const trial = await cases.find(({ name }) => name === caseName)!.contenders[contender]()

process.on("message", () => void trial.measure().then((value) => process.send!(value)))
process.on("disconnect", () => void Promise.resolve(trial.close?.()).finally(() => process.exit()))
process.send!(0)
