import { Context, type Duration, Effect, Layer, Stream } from "effect"

export class Database extends Context.Service<Database, {
  readonly product: (id: string) => Effect.Effect<{ readonly id: string; readonly cents: number }>
  readonly account: (id: string) => Effect.Effect<{ readonly id: string; readonly points: number }>
  /** Returns the order's number. */
  readonly placeOrder: (productId: string, cents: number) => Effect.Effect<number>
  /** Every product as a line of CSV, a page at a time. */
  readonly catalog: Stream.Stream<string>
}>()("shop/Database") {
  /** Stands in for a real database: every query takes `latency`, and every id exists. */
  static layerDemo(latency: Duration.Input): Layer.Layer<Database> {
    return Layer.sync(Database, () => {
      let orders = 0
      const query = <A>(result: () => A) => Effect.delay(Effect.sync(result), latency)
      return {
        product: (id) => query(() => ({ id, cents: 1999 })),
        account: (id) => query(() => ({ id, points: 120 })),
        placeOrder: () => query(() => ++orders),
        catalog: Stream.map(
          Stream.range(1, 200, 1),
          (page) => `p${page},1999,in stock,ships from the main warehouse\n`.repeat(1000)
        )
      }
    })
  }
}
