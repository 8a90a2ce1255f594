// How a subpath judges an error, and marks its own errors for the policies to judge.
export { Classifier, classifierFields, type Verdict } from "../compartment/Classifier.ts"
export { builtInVerdict, Guessed, Judged, mayChange, retryAfterOf, someInChain } from "../compartment/knownErrors.ts"
export {
  isSafeMethod,
  parseRetryAfter,
  retryAfterHeader,
  statusVerdict,
  wasRedirected
} from "../compartment/knownErrors/http.ts"
export { Blameless, CutShort, errorOf, failureOf, fromHandler } from "../kernel/outcome.ts"
