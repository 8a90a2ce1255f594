/** Sets `key` as the map's newest entry. Past `max` entries, the oldest goes. */
export const setNewest = <K, A>(map: Map<K, A>, key: K, value: A, max: number): void => {
  map.delete(key)
  if (map.set(key, value).size > max) map.delete(map.keys().next().value as K)
}
