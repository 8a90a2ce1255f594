/** The same for camelCase, kebab-case, snake_case and CONSTANT_CASE. */
export const canonical = (key: string): string => key.toLowerCase().replace(/[\s_./:-]/g, "")

/** Insertions, deletions, substitutions and swaps of neighbours. */
export const editDistance = (a: string, b: string): number => {
  const rows = Array.from({ length: a.length + 1 }, (_, i) => Array.from({ length: b.length + 1 }, (_, j) => i + j))
  for (let i = 1; i <= a.length; i++) {
    for (let j = 1; j <= b.length; j++) {
      const swapped = i > 1 && j > 1 && a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1]
      rows[i][j] = Math.min(
        rows[i - 1][j] + 1,
        rows[i][j - 1] + 1,
        rows[i - 1][j - 1] + (a[i - 1] === b[j - 1] ? 0 : 1),
        swapped ? rows[i - 2][j - 2] + 1 : Infinity
      )
    }
  }
  return rows[a.length][b.length]
}

/** The known key that `key` most likely is a misspelling of. */
export const closest = (key: string, known: ReadonlyArray<string>): string | undefined => {
  let best: string | undefined
  let bestDistance = canonical(key).length <= 4 ? 2 : 3
  for (const candidate of known) {
    const distance = editDistance(canonical(key), canonical(candidate))
    if (distance < bestDistance) [best, bestDistance] = [candidate, distance]
  }
  return best
}

export const unknownKey = (key: string, known: ReadonlyArray<string>): string => {
  const meant = closest(key, known)
  return `unknown key${meant === undefined ? "." : `; did you mean "${meant}"?`} Allowed: ${known.join(", ") || "none"}`
}

const singular = (word: string): string => word.replace(/ies$/, "y").replace(/s$/, "")

/** Whether `typed` is `name` with a typing mistake, or its plural or singular. "db1" is no mistake for "db2". */
export const isMisspelling = (typed: string, name: string): boolean => {
  const [a, b] = [canonical(typed), canonical(name)]
  if (a === b || a.replace(/\D/g, "") !== b.replace(/\D/g, "") || Math.abs(a.length - b.length) > 2) return false
  if (singular(a) === singular(b) && b.length > 1) return true
  // Short names are one letter apart by chance, as "sms" and "sqs" are, so only a swap counts in them.
  if (b.length <= 3 && a.split("").sort().join("") !== b.split("").sort().join("")) return false
  return editDistance(a, b) <= (b.length >= 10 ? 2 : 1)
}
