import { PLACE_MILLIS } from "./protocol.ts"
import { checkServer } from "./recovery.ts"

/** How long the key outlives the longest lease in it. */
const LINGER_MILLIS = 60_000

/**
 * `Ledger.exchange` in Lua. Its keys are a stored format, listed in docs/redis.md. Processes of different releases
 * share them, and older ones fail on a field that they do not know, so a change to the first needs a new version.
 *
 * Version 1 is one hash for each name, which expires a minute plus the longest lease after the last report. Values are
 * decimal integers, and times are milliseconds on Redis's clock. Its fields are:
 *
 * - `token`: the highest fencing token given out.
 * - `turn`: the last place in line given out.
 * - `recoverUntil`: nobody is admitted before this time.
 * - A random UUID for each live bulkhead: `sequence seenAt lease limit held waiting offered turn`, separated by spaces.
 *   `sequence` numbers its reports, and `seenAt` is the time of the last. Its lease ends at `seenAt + lease`. It waits
 *   for `waiting` permits, of which `offered` are set aside for it, and both count as 0 from `seenAt + 1000`. An empty
 *   message on the channel `KEY:UUID` tells it of an offer.
 *
 * A second hash, `KEY:server`, has the `runId` of the server that last ran the script, `since` when it has, and
 * `moved`, which is 1 if the data came from another. It expires with the first, or after 30 days where `INFO` is
 * forbidden. Release 0.1.0 ignores it.
 */
export const lua: string = `
local key, serverKey, instance = KEYS[1], KEYS[2], ARGV[1]
local sequence, ownLimit, lease, held, ask, patience, leaving, lastSequence, lastExpiry, lastToken, lastLongest =
  tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6]), tonumber(ARGV[7]),
  ARGV[8] == "true", tonumber(ARGV[9]), tonumber(ARGV[10]), tonumber(ARGV[11]), tonumber(ARGV[12])
local sinceLast, recoverAfterStart = tonumber(ARGV[13]), ARGV[14] == "true"
local time = redis.call("TIME")
local micros = time[1] * 1000000 + time[2]
local now = math.floor(micros / 1000)

local state = { token = 0, turn = 0, recoverUntil = 0 }
local others, before = {}, nil
local stored = redis.call("HGETALL", key)
for i = 1, #stored, 2 do
  local field, value = stored[i], stored[i + 1]
  if state[field] then
    state[field] = tonumber(value)
  else
    local a, b, c, d, e, f, g, h = string.match(value, "^(%d+) (%d+) (%d+) (%d+) (%d+) (%d+) (%d+) (%d+)$")
    local entry = {
      instance = field, sequence = tonumber(a), seenAt = tonumber(b), lease = tonumber(c), limit = tonumber(d),
      held = tonumber(e), waiting = tonumber(f), offered = tonumber(g), turn = tonumber(h)
    }
    if now >= entry.seenAt + ${PLACE_MILLIS} then entry.waiting, entry.offered = 0, 0 end
    if field == instance then before = entry else table.insert(others, entry) end
  end
end
if before and before.sequence >= sequence then return redis.error_reply("ERR the report was overtaken") end
${checkServer}
local jump = lastSequence > 0 and now - (lastExpiry - lease + sinceLast) or 0
local place = before and now < before.seenAt + before.lease and before
local live, othersLapsed, awaitedUntil = {}, false, 0
for _, entry in ipairs(others) do
  if now >= entry.seenAt + entry.lease then entry.seenAt, entry.changed = math.min(now, entry.seenAt + jump), true end
  if now >= entry.seenAt + entry.lease then
    redis.call("HDEL", key, entry.instance)
    othersLapsed = true
  else
    table.insert(live, entry)
    if server.moved and entry.seenAt < server.since then
      awaitedUntil = math.max(awaitedUntil, entry.seenAt + entry.lease)
    end
  end
end

local forgotten = (before and before.sequence or 0) < lastSequence and now < lastExpiry
local deserted = #live == 0 and not place and (not before or othersLapsed)
if lastSequence > 0 and not leaving and (forgotten or deserted) then
  -- A recovery that a newcomer began may be too short for the leases that this instance knows of.
  recoverUntil((now >= state.recoverUntil and now or server.since) + lastLongest)
end

local function nextTurn()
  state.turn = state.turn + 1
  return state.turn
end
local own = {
  instance = instance, sequence = sequence, seenAt = now, lease = lease, limit = ownLimit, held = held, waiting = ask,
  offered = math.min(place and place.offered or 0, ask), turn = place and place.waiting > 0 and place.turn or nextTurn()
}
if leaving then redis.call("HDEL", key, instance) else table.insert(live, own) end

local limit, longest, allHeld, allOffered, line = live[1] and live[1].limit or ownLimit, lease, 0, 0, {}
for _, entry in ipairs(live) do
  limit, longest = math.min(limit, entry.limit), math.max(longest, entry.lease)
  allHeld, allOffered = allHeld + entry.held, allOffered + entry.offered
  if entry.offered < entry.waiting then table.insert(line, entry) end
end
local recovering = math.max(0, state.recoverUntil - now, awaitedUntil - now)
local room = recovering > 0 and 0 or limit - allHeld

table.sort(line, function(a, b) return a.turn < b.turn end)
local index = 1
while allOffered < room and line[index] do
  local entry = line[index]
  entry.turn, entry.offered, entry.served = nextTurn(), entry.offered + 1, true
  if entry.offered < entry.waiting then table.insert(line, entry) end
  index, allOffered = index + 1, allOffered + 1
end

local granted = math.max(0, math.min(own.offered, room))
local active = allHeld + allOffered - own.offered + granted
own.held, own.offered, own.waiting = held + granted, 0, math.min(ask - granted, patience)
state.token = math.max(state.token, lastToken, granted > 0 and micros or 0) + granted

local writes = {
  "token", string.format("%d", state.token), "turn", string.format("%d", state.turn),
  "recoverUntil", string.format("%d", state.recoverUntil)
}
for _, e in ipairs(live) do
  if e == own or e.served or e.changed then
    table.insert(writes, e.instance)
    table.insert(writes, string.format(
      "%d %d %d %d %d %d %d %d", e.sequence, e.seenAt, e.lease, e.limit, e.held, e.waiting, e.offered, e.turn
    ))
  end
end
redis.call("HSET", key, unpack(writes))
local keepFor = math.max(longest, recovering) + ${LINGER_MILLIS}
redis.call("PEXPIRE", key, keepFor)
redis.call("PEXPIRE", serverKey, string.format("%d", math.max(keepFor, server.keepFor)))
for _, entry in ipairs(live) do
  if entry.served and entry ~= own then redis.call("PUBLISH", key .. ":" .. entry.instance, "") end
end
return { now + lease, state.token, longest, granted, limit, active, #live, recovering }
`
