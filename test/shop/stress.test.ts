import { it } from "@effect/vitest"
import { stressShop } from "../stress/shop.ts"

it.live("the shop keeps its throughput, its healthy routes and its memory under overload", () =>
  stressShop({ seconds: 8, seed: 1 }))
