import { field, tableOf, type Verdict } from "./chain.ts"

/** The codes of Node and undici. */
const CODES = tableOf({
  unsent: [
    "ECONNREFUSED",
    "ENOTFOUND",
    "EAI_AGAIN",
    "ERR_SOCKET_CONNECTION_TIMEOUT",
    "UND_ERR_CONNECT_TIMEOUT",
    // A certificate is checked in the handshake, before anything is written.
    "CERT_HAS_EXPIRED",
    "CERT_NOT_YET_VALID",
    "DEPTH_ZERO_SELF_SIGNED_CERT",
    "ERR_TLS_CERT_ALTNAME_INVALID",
    "SELF_SIGNED_CERT_IN_CHAIN",
    "UNABLE_TO_GET_ISSUER_CERT_LOCALLY",
    "UNABLE_TO_VERIFY_LEAF_SIGNATURE"
  ],
  failure: [
    "ECONNABORTED",
    "ECONNRESET",
    "EHOSTUNREACH",
    "ENETUNREACH",
    "EPIPE",
    "ETIMEDOUT",
    "UND_ERR_BODY_TIMEOUT",
    "UND_ERR_HEADERS_TIMEOUT",
    "UND_ERR_SOCKET"
  ]
})

/** The system calls that come before the first byte. A name look-up in Node's resolver is `queryA`, `querySrv`... */
const BEFORE_SENDING = /^(connect|getaddrinfo|query[A-Z]\w*)$/

export const networkVerdict = (error: object): Verdict | undefined => {
  // `fetch` gives a redirect loop no code. Another attempt would go round the same loop.
  if (field(error, "message") === "redirect count exceeded") return "answer"
  const verdict = CODES.get(field(error, "code"))
  const syscall = field(error, "syscall")
  if (typeof syscall !== "string") return verdict
  return BEFORE_SENDING.test(syscall) ? "unsent" : verdict && "failure"
}
