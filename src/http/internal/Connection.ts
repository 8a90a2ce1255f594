import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"
import { identity } from "effect/Function"
import * as HttpClient from "effect/http/HttpClient"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import * as Scope from "effect/Scope"
import { Repeat } from "../../internal/extension/calls.ts"
import { type NodeRequest, nodeRequestOf } from "./transport.ts"

type Sending<R> = Effect.Effect<HttpClientResponse, unknown, R>

/** Ties every request that an effect sends to the current Scope: closing it aborts them. */
export const withRequestScope = HttpClient.withScope(HttpClient.makeWith(identity as never, Effect.succeed))
  .postprocess as unknown as <R>(send: Sending<R>) => Sending<R | Scope.Scope>

/** What one attempt has open. Closing it aborts the attempt's requests, and ends the Scope of the wrapped client. */
export class Connection {
  private readonly scope = Scope.makeUnsafe()
  /** Apart from `scope`, so that it has one finalizer for each request and no other. */
  private readonly aborts = Scope.makeUnsafe()
  private request: NodeRequest | undefined

  open(send: Sending<Scope.Scope>): Sending<never> {
    const inScope = Effect.updateContext(
      send,
      (context: Context.Context<never>) => Context.add(Context.add(context, Repeat, undefined), Scope.Scope, this.scope)
    )
    return Effect.provideService(withRequestScope(inScope), Scope.Scope, this.aborts)
  }

  /** Call it at the headers. A request that has ended by then may be an older one, whose response was cached. */
  answered(response: HttpClientResponse): void {
    const request = nodeRequestOf(response)
    if (request?.destroyed === false && response.status !== 101) this.request = request
  }

  /** The result must be run uninterruptibly. */
  close(exit: Exit.Exit<unknown, unknown>): Effect.Effect<void> | undefined {
    const abort = this.hasEnded ? undefined : Scope.closeUnsafe(this.aborts, exit)
    const rest = Scope.closeUnsafe(this.scope, exit)
    return abort !== undefined && rest !== undefined ? Effect.ensuring(abort, rest) : abort ?? rest
  }

  /** The only request has ended by itself. To abort it would do nothing, and take a tenth of a short request's time. */
  private get hasEnded(): boolean {
    const { state } = this.aborts
    return this.request?.destroyed === true && state._tag === "Open" && state.finalizers === undefined
  }
}
