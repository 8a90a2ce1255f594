// Carries messages between a pool and a worker. Either end of a channel is opened in the same way.
import type { Socket } from "node:net"
import { DefaultSerializer, deserialize } from "node:v8"
import type { MessagePort, Transferable, Worker } from "node:worker_threads"

/** The pipe between a worker process and its pool. Node's own channel builds a serializer for every message. */
export const CHANNEL_FD = 5

type Message = ReadonlyArray<unknown>

/** Throws if the message cannot be copied. Only a thread can take over `transfers`. */
export type Send<Out> = (message: Out, transfers?: ReadonlyArray<Transferable>) => void

export interface Receiver<In> {
  readonly onMessage: (message: In) => void
  /** A message was lost, so the other end may wait for ever. */
  readonly onBroken: (error: unknown) => void
}

export const overPort = <In, Out extends Message>(port: MessagePort | Worker, receiver: Receiver<In>): Send<Out> => {
  port.on("messageerror", receiver.onBroken).on("message", (message: unknown) => {
    // A task may post messages of its own, which arrive as anything.
    if (Array.isArray(message)) receiver.onMessage(message as In)
  })
  return (message, transfers) => port.postMessage(message, transfers)
}

/** JSON looks at each character of a string, which V8's format copies whole. */
const LONG_STRING = 1024

/** Ends the walk of a value that contains itself. */
const MAX_DEPTH = 32

/** Whether JSON would copy the value exactly, and faster than V8's format. */
const suitsJson = (value: unknown, depth: number): boolean => {
  if (typeof value === "string") return value.length < LONG_STRING
  if (typeof value === "number") return Number.isFinite(value) && !Object.is(value, -0)
  if (typeof value !== "object") return typeof value === "boolean"
  if (value === null) return true
  if (depth === MAX_DEPTH) return false
  if (Array.isArray(value)) {
    for (const item of value) if (!suitsJson(item, depth + 1)) return false
    return true
  }
  if (Object.getPrototypeOf(value) !== Object.prototype) return false
  for (const key in value) if (!suitsJson((value as Record<string, unknown>)[key], depth + 1)) return false
  return true
}

/** A frame on a pipe is its own length in four bytes, and then the message as JSON or in V8's format. */
const HEADER = 4

const JSON_START = "[".charCodeAt(0)

const toFrame = (message: Message): Buffer => {
  let frame: Buffer
  if (suitsJson(message, 0)) frame = Buffer.from(" ".repeat(HEADER) + JSON.stringify(message))
  else {
    const serializer = new DefaultSerializer()
    serializer.writeRawBytes(Buffer.alloc(HEADER))
    serializer.writeHeader()
    serializer.writeValue(message)
    frame = serializer.releaseBuffer()
  }
  frame.writeUInt32LE(frame.length)
  return frame
}

const fromFrame = <In>(bytes: Buffer, end: number): In =>
  bytes[HEADER] === JSON_START
    ? JSON.parse(bytes.toString("utf8", HEADER, end))
    : deserialize(bytes.subarray(HEADER, end))

export const overPipe = <In, Out extends Message>(pipe: Socket, receiver: Receiver<In>): Send<Out> => {
  let chunks: Array<Buffer> = []
  let missing = HEADER
  pipe.on("error", receiver.onBroken).on("data", (chunk: Buffer) => {
    chunks.push(chunk)
    missing -= chunk.length
    while (missing <= 0) {
      const bytes = chunks.length === 1 ? chunks[0] : Buffer.concat(chunks)
      const end = bytes.readUInt32LE()
      if (end > bytes.length) {
        chunks = [bytes]
        missing = end - bytes.length
        return
      }
      chunks = end === bytes.length ? [] : [bytes.subarray(end)]
      missing = HEADER - (bytes.length - end)
      let message: In
      try {
        message = fromFrame(bytes, end)
      } catch (error) {
        return void pipe.destroy(error as Error)
      }
      receiver.onMessage(message)
    }
  })
  return (message) => void pipe.write(toFrame(message))
}
