import { MAX_STEP, RAMP_STEPS } from "../Account.ts"
import { COLD_AFTER, SLOTS } from "../Rules.ts"

/**
 * `Ledger` and `Meter` in Lua, for a batch of costs. Its key is a stored format, listed in docs/redis.md. Redis does
 * not hear of answers, so a call always counts from the end of its margin.
 *
 * A meter is a string of pairs of doubles. The first has the time of the last take and the total. Each other is an
 * entry, oldest first: when its window begins, and its amount.
 *
 * The hash has the fields `state`, `calls` and `quota:QUOTA`. All but the first are meters.
 */
export const lua: string = `
local key, request = KEYS[1], cjson.decode(ARGV[1])
local time = redis.call("TIME")
local clock = time[1] * 1000 + time[2] / 1000
-- The callers of a request that has lain in a frozen server were refused long ago.
if clock > request.notAfter then return { math.floor(clock), -1 } end

local quotas, fields = request.quotas, { "state" }
for i, quota in ipairs(quotas) do fields[i + 1] = quota.id end
local stored = redis.call("HMGET", key, unpack(fields))
local seenAt, offset, pausedUntil, step, sincePause, oldEnd, oldCount = 0, 0, 0, 0, 0, 0, 0
if stored[1] then
  seenAt, offset, pausedUntil, step, sincePause, oldEnd, oldCount = struct.unpack("<ddddddd", stored[1])
end
-- A clock that steps back would otherwise keep every window shut for as long.
offset = math.max(offset, seenAt - clock)
local now = clock + offset

local function pair(text, index) return struct.unpack("<dd", text, index * 16 - 15) end
local function put(q, index, at, amount)
  q.entries = q.entries:sub(1, index * 16 - 16) .. struct.pack("<dd", at, amount) .. q.entries:sub(index * 16 + 1)
end

local function charge(q, amount, at)
  local count = #q.entries / 16
  q.used = q.used + amount
  if count > 0 then
    local lastAt, lastAmount = pair(q.entries, count)
    local width = q.window / ${SLOTS}
    if q.algorithm ~= "sliding-window" then
      put(q, count, lastAt, lastAmount + amount)
      return lastAt
    elseif math.floor(at / width) <= math.floor(lastAt / width) then
      put(q, count, math.max(at, lastAt), lastAmount + amount)
      return math.max(at, lastAt)
    end
  end
  put(q, count + 1, at, amount)
  return at
end

local function refund(q, amount, takenAt)
  if takenAt + q.window <= now then return end
  for index = 1, #q.entries / 16 do
    local at, held = pair(q.entries, index)
    if at >= takenAt then
      q.used = q.used - math.min(amount, held)
      return put(q, index, at, math.max(0, held - amount))
    end
  end
end

for i, q in ipairs(quotas) do
  q.takenAt, q.used, q.entries = 0, 0, ""
  if stored[i + 1] then
    q.takenAt, q.used = pair(stored[i + 1], 1)
    q.entries = stored[i + 1]:sub(17)
  end
  if q.algorithm == "token-bucket" then
    local left = #q.entries > 0 and q.used - math.max(0, now - pair(q.entries, #q.entries / 16)) * q.limit / q.window
    q.used, q.entries = 0, ""
    if left and left > 0 then charge(q, left, now) end
  end
  local expired = 0
  while expired < #q.entries / 16 do
    local at, amount = pair(q.entries, expired + 1)
    if at + q.window > now then break end
    expired, q.used = expired + 1, q.used - amount
  end
  q.entries = q.entries:sub(expired * 16 + 1)
  if q.entries == "" then q.used = 0 end
end

-- Release 0.1.0 counted in the keys of Effect's RateLimiter. What has been added there since the last look is charged.
local count = KEYS[2] and tonumber(redis.call("GET", KEYS[2]))
if count then
  local calls, ends, spent = quotas[1], now + redis.call("PTTL", KEYS[2]), 0
  if redis.call("EXISTS", KEYS[3]) == 0 then
    spent = count - (now < oldEnd and oldCount or 0)
  elseif now >= oldEnd then
    spent = calls.limit - count
  else
    -- Each call puts off the time at which the bucket is full by one turn. The key's expiry is rounded.
    spent = math.floor((ends - oldEnd - 2) * calls.limit / calls.window + 0.999)
  end
  if spent > 0 then
    charge(calls, math.min(spent, calls.limit), now)
    oldEnd, oldCount = ends, count
  end
end

for _, correction in ipairs(request.corrections) do
  local q, change = quotas[correction[1] + 1], correction[2]
  if change > 0 then charge(q, change, now + q.margin) else refund(q, -change, correction[3]) end
end
if request.pause > 0 and now + request.pause > pausedUntil then
  pausedUntil, step, sincePause = now + request.pause, math.min(request.pause / ${RAMP_STEPS}, ${MAX_STEP}), 0
end

local function fitsAt(q, excess)
  if q.algorithm == "token-bucket" then return now + excess * q.window / q.limit end
  local at, amount = now, 0
  for index = 1, #q.entries / 16 do
    at, amount = pair(q.entries, index)
    excess = excess - amount
    if excess <= 0 then break end
  end
  -- What is being taken now has no entry yet.
  return (excess > 0 and now + q.margin or at) + q.window
end

local granted, short, shortUntil, taken = 0, 0, now, {}
for i = 1, #quotas do taken[i] = 0 end
local rampEnd, costs = pausedUntil + step * ${RAMP_STEPS}, request.costs
for first = 0, #costs - 1, #quotas do
  if now < rampEnd then
    shortUntil = math.max(now, math.min(rampEnd, pausedUntil + step * math.log(sincePause + 1) / math.log(2)))
  end
  for i, q in ipairs(quotas) do
    local excess = q.used + taken[i] + costs[first + i] - q.limit
    local at = excess > 0 and fitsAt(q, excess) or now
    if at > shortUntil then short, shortUntil = i, at end
  end
  if shortUntil > now then break end
  for i = 1, #quotas do taken[i] = taken[i] + costs[first + i] end
  granted, sincePause = granted + 1, sincePause + 1
end

local reply = { math.floor(clock), granted, short - 1, math.ceil(shortUntil - now) }
local writes = { "state", struct.pack("<ddddddd", now, offset, pausedUntil, step, sincePause, oldEnd, oldCount) }
local keepFor = math.max(rampEnd, oldEnd) - now
for i, q in ipairs(quotas) do
  if granted > 0 then
    local isCold = now - q.takenAt > q.window * ${COLD_AFTER}
    reply[4 + i] = math.floor(charge(q, taken[i], now + (isCold and q.coldMargin or q.margin)))
    q.takenAt = now
  end
  writes[2 * i + 1], writes[2 * i + 2] = q.id, struct.pack("<dd", q.takenAt, q.used) .. q.entries
  keepFor = math.max(keepFor, q.window * math.max(${COLD_AFTER}, q.used / q.limit) + q.coldMargin)
end
redis.call("HSET", key, unpack(writes))
-- Another process may have a quota with a longer window.
keepFor = math.min(math.ceil(keepFor), 2 ^ 52)
if redis.call("PTTL", key) < keepFor then redis.call("PEXPIRE", key, string.format("%.0f", keepFor)) end
return reply
`
