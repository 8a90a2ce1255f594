import { Data, Effect } from "effect"

class BrokenClaims extends Data.TaggedError("BrokenClaims")<{ readonly message: string }> {}

/** Fails with the names of the claims that are false. */
export const checkClaims = (subject: string, claims: Record<string, boolean>) => {
  const broken = Object.keys(claims).filter((claim) => !claims[claim])
  return broken.length === 0
    ? Effect.void
    : Effect.fail(new BrokenClaims({ message: `For ${subject}, these are broken: ${broken.join("; ")}` }))
}
