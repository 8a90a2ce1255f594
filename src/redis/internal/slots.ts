import type { Command } from "./Connection.ts"

export const SLOTS = 16_384

const SCRIPTS = /^(EVAL|EVALSHA|FCALL)(_RO)?$/i

/** Commands whose first argument is not a key. */
const KEYLESS = /^(CLIENT|CLUSTER|CONFIG|ECHO|HELLO|INFO|KEYS|PING|PUBLISH|SCAN|SCRIPT|WAIT|WAITAOF)$/i

/** The key that decides where a command goes. If this is wrong for some rare command, the Cluster redirects it. */
export const keyOf = (command: Command): string | undefined => {
  const [name] = command
  if (SCRIPTS.test(name)) return command[2] === "0" ? undefined : command[3]
  if (/^XREAD(GROUP)?$/i.test(name)) return command[command.findIndex((word) => /^STREAMS$/i.test(word)) + 1]
  return KEYLESS.test(name) ? undefined : command[1]
}

/** The Cluster specification's hash: CRC-16/XMODEM of the first `{tag}`, or of the whole key if that is empty. */
export const slotOf = (key: string): number => {
  let crc = 0
  for (const byte of Buffer.from(/^[^{]*\{([^}]*)\}/.exec(key)?.[1] || key)) {
    crc ^= byte << 8
    for (let bit = 0; bit < 8; bit++) crc = (crc << 1 ^ (crc & 0x8000 ? 0x1021 : 0)) & 0xffff
  }
  return crc % SLOTS
}
