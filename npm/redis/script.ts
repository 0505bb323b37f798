import { FORMAT, RESOURCES } from "../store/protocol.ts";

const DAY = 86_400_000;

/**
 * The operation of `store/protocol.ts`, as `store/ledger.ts` has it, step for step.
 *
 * KEYS[1] is a hash of each replica's leases, with their totals under `state`: one key, so that
 * eviction cannot part them. KEYS[2] is a sorted set of holds, in the order of their arrival.
 */
export const SCRIPT = `
local request = cjson.decode(ARGV[1])
local replica = request.replica
local time = redis.call("TIME")
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local stored = redis.call("HMGET", KEYS[1], "state", replica)
local state = stored[1] and cjson.decode(stored[1]) or {
  format = ${FORMAT}, pools = {}, lowest = {}, serial = 0,
  heardAt = 0, resumedAt = 0, closedUntil = 0, sweepAt = 0, expiresAt = 0,
}
if state.format ~= ${FORMAT} then
  return redis.error_reply("the stored state has format " .. tostring(state.format)
    .. ", and this version of paceline reads format ${FORMAT}")
end
local record = stored[2] and cjson.decode(stored[2])
if record and record.sequence > request.sequence then
  return redis.error_reply("the request was overtaken")
end

local function poolAt(index)
  local key = tostring(index)
  state.pools[key] = state.pools[key] or { held = 0, members = 0 }
  return state.pools[key]
end

local function tally(leases, sign)
  for _, lease in ipairs(leases) do
    local pool = poolAt(lease.pool)
    pool.held = pool.held + sign * lease.held
    if lease.isActive then pool.members = pool.members + sign end
    if sign > 0 then
      state.sweepAt = math.min(state.sweepAt, lease.expiresAt)
      state.expiresAt = math.max(state.expiresAt, lease.expiresAt)
    end
  end
end

local function save(id, entry)
  if #entry.leases == 0 then redis.call("HDEL", KEYS[1], id)
  else redis.call("HSET", KEYS[1], id, cjson.encode(entry)) end
end

local function sweep()
  for _, pool in pairs(state.pools) do pool.held, pool.members = 0, 0 end
  state.sweepAt = now + request.term
  local fields = redis.call("HGETALL", KEYS[1])
  for at = 1, #fields, 2 do
    if fields[at] ~= "state" then
      local entry, live = cjson.decode(fields[at + 1]), {}
      for _, lease in ipairs(entry.leases) do
        if lease.expiresAt > now then live[#live + 1] = lease end
      end
      if #live < #entry.leases then
        entry.leases = live
        save(fields[at], entry)
      end
      tally(live, 1)
      if fields[at] == replica then record = entry end
    end
  end
  -- A sweep reads every record, so a larger fleet has fewer.
  state.sweepAt = math.max(state.sweepAt, now + math.floor(#fields / 8))
  for _, entry in ipairs(redis.call("ZRANGE", KEYS[2], 0, -1)) do
    if cjson.decode(entry).expiresAt <= now then redis.call("ZREM", KEYS[2], entry) end
  end
end

local function info(section, pattern)
  local text = redis.pcall("INFO", section)
  return type(text) == "string" and string.match(text, pattern)
end

local function closeIfForgetful()
  -- A server that has just started cannot know what the one before it granted.
  local uptime = now - state.heardAt > request.term / 8 and info("server", "uptime_in_seconds:(%d+)")
  if uptime then
    state.closedUntil = math.max(state.closedUntil, (time[1] - uptime + 1) * 1000 + request.grace)
  end
  -- Nor can one that has lost keys. It does not say when, so from then on the state outlasts idle
  -- spells, and its absence is taken for a loss.
  if not stored[1] and (info("stats", "evicted_keys:[1-9]") or info("commandstats", "cmdstat_flush")) then
    state.closedUntil, state.isKept = math.max(state.closedUntil, now + request.grace), true
  end
  if state.isKept then state.expiresAt = now + ${DAY} end
  if now - state.heardAt > request.term / 2 then state.resumedAt = now end
  state.heardAt = now
  local hasSlots = false
  for _, lease in ipairs(record and record.leases or {}) do
    hasSlots = hasSlots or lease.pool % ${RESOURCES} == 0
  end
  if request.isKnown and not hasSlots then
    state.closedUntil = math.max(state.closedUntil, state.resumedAt + request.grace)
  end
end

local function compareSettings()
  local expiresAt, lowest = now + request.term, {}
  for resource, limit in ipairs(request.settings) do
    local low = state.lowest[resource]
    if not low or low.limit == 0 or low.expiresAt <= now or low.replica == replica
      or (limit > 0 and limit <= low.limit) then
      low = { limit = limit, replica = replica, expiresAt = expiresAt }
    end
    state.lowest[resource], lowest[resource] = low, low.limit
  end
  local last, settings = state.last, table.concat(request.settings, ",")
  state.last = { settings = settings, replica = replica, expiresAt = expiresAt }
  state.expiresAt = math.max(state.expiresAt, expiresAt)
  return lowest, last ~= nil and last.expiresAt > now and last.replica ~= replica
    and last.settings ~= settings
end

local function grant(claim, limit)
  local pool = poolAt(claim.pool)
  local first = pool.first
  if first and (first.replica == replica or first.expiresAt <= now) then first = nil end
  local isAhead = claim.owed > 0 and (not first or now - claim.waited < first.since)
  local isOpen = now >= state.closedUntil
  local free = limit - pool.held
  local reserved = first and not isAhead and first.lacks or 0
  local more = isOpen and math.min(claim.want, free - reserved) or 0
  local granted = math.max(0, math.min(claim.keep, free), more)
  local held = math.max(granted, claim.used)
  local isFirst = isOpen and isAhead and granted < claim.owed
  pool.first = not isFirst and first or isFirst and {
    replica = replica, since = now - claim.waited, lacks = claim.owed - held,
    isOutsized = claim.isOutsized, expiresAt = now + request.term / 8,
  } or nil
  local rival = not isFirst and first
  return {
    pool = claim.pool, granted = granted, members = pool.members + 1, isFirst = isFirst,
    shortfall = rival and math.max(0, rival.lacks - (free - held)) or 0,
    isOutsized = rival and rival.isOutsized or false,
  }, { pool = claim.pool, held = held, isActive = claim.isActive, expiresAt = now + claim.ttl }
end

local function exchangeHolds()
  local holds, cursor = {}, request.cursor
  local news = redis.call("ZRANGEBYSCORE", KEYS[2], string.format("(%.0f", cursor), "+inf")
  for _, entry in ipairs(news) do
    local hold = cjson.decode(entry)
    cursor = hold.serial
    if hold.expiresAt > now then
      holds[#holds + 1] = { scope = hold.scope, isQuota = hold.isQuota, ttl = hold.expiresAt - now }
    end
  end
  for _, hold in ipairs(request.holds) do
    -- From the clock, so that cursors stay good when the state is lost.
    cursor = math.max(state.serial + 1, cursor + 1, now)
    state.serial = cursor
    redis.call("ZADD", KEYS[2], cursor, cjson.encode({
      serial = cursor, scope = hold.scope, isQuota = hold.isQuota, expiresAt = now + hold.ttl,
    }))
    if redis.call("PTTL", KEYS[2]) < hold.ttl then redis.call("PEXPIRE", KEYS[2], hold.ttl) end
  end
  return holds, cursor
end

if now >= state.sweepAt then sweep() end
closeIfForgetful()
local lowest, differs = compareSettings()
if record then tally(record.leases, -1) end
local grants, leases, claimed = {}, {}, {}
for at, claim in ipairs(request.claims) do
  local limit = lowest[claim.pool % ${RESOURCES} + 1]
  grants[at], leases[at] = grant(claim, limit > 0 and math.max(1, math.floor(limit)) or 0)
  claimed[tostring(claim.pool)] = true
end
for key, pool in pairs(state.pools) do
  if pool.first and pool.first.replica == replica and not claimed[key] then pool.first = nil end
end
tally(leases, 1)
local holds, cursor = exchangeHolds()
save(replica, { sequence = request.sequence, leases = leases })
redis.call("HSET", KEYS[1], "state", cjson.encode(state))
redis.call("PEXPIREAT", KEYS[1], state.expiresAt)
return cjson.encode({
  grants = grants, holds = holds, cursor = cursor, lowest = lowest, differs = differs,
})
`;
