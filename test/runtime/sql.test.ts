// Contract tests for what `runtime/sql.ts` assumes about Effect's SQL modules and the PostgreSQL driver.
import { assert } from "@effect/vitest"
import { Context, Effect, Exit, String } from "effect"
import { type SqlClient, Statement } from "effect/sql"
import { executeBatch, lostBackendOf, statementPartsOf } from "../../src/internal/runtime/sql.ts"
import { proxyTo } from "../sql/proxy.ts"
import { connectTo, database, describeWithPostgres, portOfServer, sqlTest, usePostgres } from "../sql/support.ts"

usePostgres()

sqlTest("a statement keeps all that is needed to make its client's statements again", function*() {
  const { raw } = yield* database({ transformResultNames: String.snakeToCamel })
  const { acquirer, borrower, compiler, spanAttributes, transformRows } = statementPartsOf(raw)
  const again = Statement.make(acquirer, compiler, spanAttributes, transformRows, borrower)
  assert.deepStrictEqual(yield* again`SELECT ${"a"}::text AS order_id`, [{ orderId: "a" }])
  assert.include(spanAttributes.map(([key]) => key), "db.system.name")
})

sqlTest("a batch gets one connection from the borrower that it is given", function*() {
  const { raw } = yield* database()
  const { acquirer, spanAttributes } = statementPartsOf(raw)
  let borrowed = 0
  const rows = yield* executeBatch(
    [raw`SELECT 1 AS n`, raw`SELECT 2 AS n`],
    Effect.die("the acquirer was used"),
    (use) => (borrowed++, Effect.scoped(Effect.flatMap(acquirer, use))),
    spanAttributes
  )
  assert.deepStrictEqual([rows, borrowed], [[[{ n: 1 }], [{ n: 2 }]], 1])
})

describeWithPostgres("a connection of @effect/sql-pg", () => {
  /** The server's process, and what `lostBackendOf` says before and after `statement` fails in a transaction. */
  const seenAround = Effect.fnUntraced(function*(sql: SqlClient.SqlClient, statement: string) {
    const seen: Array<number | undefined> = []
    yield* Effect.exit(sql.withTransaction(Effect.gen(function*() {
      const [connection] = Context.getUnsafe(yield* Effect.context(), sql.transactionService)
      seen.push((yield* sql<{ pid: number }>`SELECT pg_backend_pid() AS pid`)[0].pid, lostBackendOf(connection))
      if (Exit.isFailure(yield* Effect.exit(sql.unsafe(statement)))) seen.push(lostBackendOf(connection))
    })))
    return seen
  })

  sqlTest("names its server's process once its socket is cut, and not after an error of the server's", function*() {
    const proxy = yield* proxyTo(portOfServer())
    const sql = yield* connectTo({ port: proxy.port, prepare: false })
    assert.deepStrictEqual((yield* seenAround(sql, "SELECT 1/0")).slice(1), [undefined, undefined])
    proxy.fault = { at: "'cut'", cut: "answer" }
    const [pid, ...lost] = yield* seenAround(sql, "SELECT 'cut'")
    assert.deepStrictEqual(lost, [undefined, pid])
  })
})
