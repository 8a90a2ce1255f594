import * as Effect from "effect/Effect"
import type * as RpcClient from "effect/rpc/RpcClient"
import { RpcClientError } from "effect/rpc/RpcClientError"
import { Guessed, Judged } from "../../internal/extension/errors.ts"

type Protocol = RpcClient.Protocol["Service"]

/** When Effect first reconnects a socket. A retry's own delays would all be spent before then. */
const RECONNECT_MILLIS = 500

/** Watches the messages of one client, for what the error of a single call does not show. */
export class Connection {
  readonly protocol: Protocol
  private socketError: RpcClientError | undefined = undefined
  private received = 0
  private blamed = 0

  constructor(protocol: Protocol) {
    this.protocol = {
      ...protocol,
      run: (clientId, deliver) =>
        protocol.run(clientId, (message) => {
          if (message._tag === "Defect") this.received++
          else if (message._tag === "ClientProtocolError" && message.error.reason._tag.startsWith("Socket")) {
            this.socketError = message.error
          }
          return deliver(message)
        }),
      send: (...message) => {
        const known = this.socketError
        const sent = protocol.send(...message)
        // Until a socket has reconnected, it fails each request with the error that closed it, and writes nothing.
        return known === undefined ? sent : Effect.mapError(sent, (error) => error === known ? unsent(error) : error)
      }
    }
  }

  /** The defects that the server has sent. Each ends all the calls that the client has in flight. */
  get defects(): number {
    return this.received
  }

  /** For a call that began after `defects` and has died: whether another call has already counted for that defect. */
  sharesDefect(defects: number): boolean {
    if (defects === this.received) return false
    const isShared = this.blamed === this.received
    this.blamed = this.received
    return isShared
  }
}

/** A copy, as the calls that were in flight have the same error, and may have run. */
const unsent = ({ reason }: RpcClientError): RpcClientError =>
  Object.defineProperties(new RpcClientError({ reason }), {
    [Judged]: { value: "unsent" },
    ...reason._tag !== "SocketOpenError" && { [Guessed]: { value: true }, retryAfter: { value: RECONNECT_MILLIS } }
  })
