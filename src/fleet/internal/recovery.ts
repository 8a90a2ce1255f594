/** Without INFO, the server key is the only sign that a name has been used before, so it has to outlast idle spells. */
const MARKER_MILLIS = 30 * 24 * 3_600_000

/**
 * The part of the script that notices a restart, a failover or a flush, even if the reporting process is new and has no
 * receipt to miss. It reads the script's locals, changes `state.recoverUntil` and `others`, and defines `server`.
 */
export const checkServer: string = `
local function info(section)
  local text = redis.pcall("INFO", section)
  return type(text) == "string" and text or nil
end
local function recoverUntil(time)
  if time > now then state.recoverUntil = math.max(state.recoverUntil, time) end
end

local about = info("server") or ""
local runId, uptime = string.match(about, "run_id:(%w+)") or "unknown", string.match(about, "uptime_in_seconds:(%d+)")
local server, noted = {}, redis.call("HGETALL", serverKey)
for i = 1, #noted, 2 do server[noted[i]] = noted[i + 1] end
local longestKnown = math.max(lease, lastLongest)
for _, entry in ipairs(others) do longestKnown = math.max(longestKnown, entry.lease) end

-- Subscriptions survive a flush or an eviction. Databases share channels, so there must be a sign of the loss too.
local function wasEmptied()
  for _, channel in ipairs(redis.pcall("PUBSUB", "CHANNELS", string.gsub(key, "%*", "[*]") .. ":*")) do
    if channel ~= key .. ":" .. instance then
      return #noted > 0 or string.find(info("commandstats") or "", "cmdstat_flush")
        or string.find(info("stats") or "", "evicted_keys:[1-9]") or not uptime
    end
  end
end
if #stored == 0 and wasEmptied() then recoverUntil(now + longestKnown) end

if server.runId ~= runId then
  local moved = server.runId ~= nil
  server = { runId = runId, since = now, moved = moved and 1 or 0 }
  redis.call("HSET", serverKey, "runId", runId, "since", string.format("%d", now), "moved", server.moved)
  -- Data from another server can be out of date, so each instance in it has one lease from now to report again.
  for _, entry in ipairs(moved and others or {}) do
    entry.seenAt, entry.waiting, entry.offered, entry.changed = now - 1, 0, 0, true
  end
  -- A lease from before the server started can still be running. Uptime is in whole seconds, so this rounds up.
  if recoverAfterStart and uptime then
    recoverUntil(math.min(now, (time[1] - uptime + 1) * 1000) + longestKnown)
  elseif recoverAfterStart and #stored == 0 then
    recoverUntil(now + longestKnown)
  end
end
server.since, server.moved, server.keepFor = tonumber(server.since), tonumber(server.moved) == 1,
  uptime and 0 or ${MARKER_MILLIS}
`
