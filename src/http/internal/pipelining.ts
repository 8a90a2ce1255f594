import type { HttpServerRequest } from "effect/http/HttpServerRequest"

// A pipelined response has no socket until those before it are sent. If the connection closes first, Node 20 never
// closes that response, so Effect neither interrupts its handler nor ends its Scope, and its permit would be lost.

/** The parts of Node's `Socket` and `ServerResponse` that are used here. */
interface Closable {
  readonly destroyed: boolean
  once(event: "close", listener: () => void): unknown
}

interface NodeResponse extends Closable {
  readonly socket: unknown
  readonly req: { readonly socket: Closable }
  destroy(): unknown
  emit(event: "close"): unknown
}

/** By socket, so that a long pipeline adds one listener to it. */
const pipelines = new WeakMap<Closable, Set<NodeResponse>>()

const close = (response: NodeResponse): void => {
  // Node closes the response that has the socket by now.
  if (response.socket !== null) return
  response.destroy()
  response.emit("close")
}

const pipelineOf = (socket: Closable): Set<NodeResponse> => {
  const pipeline = pipelines.get(socket) ?? new Set()
  if (!pipelines.has(socket)) socket.once("close", () => pipeline.forEach(close))
  pipelines.set(socket, pipeline)
  return pipeline
}

/** Closes the response of a pipelined request with its connection, as Node does for any other. */
export const watchPipelined = (request: HttpServerRequest): void => {
  // Asking an upgrade request for its response would create one.
  if (request.headers.upgrade !== undefined) return
  // This is what `NodeHttpServerRequest.toServerResponse` reads. Other servers have none.
  watchPipelinedResponse((request as { readonly resolvedResponse?: NodeResponse }).resolvedResponse)
}

export const watchPipelinedResponse = (response: NodeResponse | undefined): void => {
  if (response?.socket !== null || response.destroyed) return
  if (response.req.socket.destroyed) return close(response)
  const pipeline = pipelineOf(response.req.socket).add(response)
  response.once("close", () => pipeline.delete(response))
}
