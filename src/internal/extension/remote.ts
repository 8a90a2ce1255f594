// How a subpath carries a call to another process, or takes one from it.
export { Carried, unwrapped } from "../compartment/knownErrors/carried.ts"
export { type Elements, elementsWithin } from "../remote/Elements.ts"
export { errorsOf, isTimeout } from "../remote/problems.ts"
