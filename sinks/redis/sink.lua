-- Keeps the sink's markers. A script that fails is not undone, so every check comes before the first write.
--
-- The markers hash has these fields:
--   at:INSTANCE  the last sequence that the instance wrote, or 0, or WIPED
--   job:NAME     a job's step's latest instances, newest first; all but the first are superseded
--   filled       present while the hash of rows should exist: it was last seen with rows and no expiry
--
-- The roll is a set of the job's rows. It is kept only where a new instance has to delete them. The fence never stays:
-- touching it makes Redis drop the transaction of any other writer of the job, whose check no longer holds.
local markers, roll, fence, hash = unpack(KEYS)
local action, instance, job, expected, sequence = ARGV[1], ARGV[2], ARGV[3], tonumber(ARGV[4]), ARGV[5]
local watched, supersedes, rolled = ARGV[6] == '1', ARGV[7] == '1', ARGV[8] == '1'
local markerField, jobField = 'at:' .. instance, 'job:' .. job
local call = redis.call

local REMEMBERED = 16
local WIPED = '-1'

local function typeOf(key) return call('TYPE', key).ok end

local function touchFence()
  call('SET', fence, 1)
  call('DEL', fence)
end

local function noteFilled()
  if not hash then return end
  local lasts = watched and call('PTTL', hash) == -1
  if lasts == (call('HEXISTS', markers, 'filled') == 1) then return end
  if lasts then call('HSET', markers, 'filled', 1) else call('HDEL', markers, 'filled') end
end

-- Rows that are written to a hash which has vanished would hide that from the other writers, so their markers say it.
local function wipeMarkers()
  local fields = call('HGETALL', markers)
  for i = 1, #fields, 2 do
    if fields[i]:sub(1, 3) == 'at:' and fields[i + 1] ~= '0' then call('HSET', markers, fields[i], WIPED) end
  end
  call('HDEL', markers, 'filled')
end

-- A replica may only be lagging. It refuses the write, which makes this an outage.
local function lost(verdict)
  call('DEL', fence)
  return {verdict}
end

for i, wanted in ipairs({'hash', 'set', 'none', hash and 'hash' or nil}) do
  local found = typeOf(KEYS[i])
  if found ~= 'none' and found ~= wanted then return {'type', KEYS[i], found, wanted} end
end

if action == 'release' then
  call('HDEL', markers, markerField)
  if call('HLEN', markers) == 1 then call('HDEL', markers, 'filled') end
  return {'done'}
end

local marker, lineage, filled = unpack(call('HMGET', markers, markerField, jobField, 'filled'))
local instances = {}
for name in string.gmatch(lineage or '', '%S+') do
  if name == instance and #instances > 0 then return {'superseded'} end
  instances[#instances + 1] = name
end
if expected > 0 and marker == WIPED then return lost('vanished') end
if tonumber(marker or 0) < expected then
  local hasOlderRows = tonumber(marker or 0) > 0 or lineage and lineage ~= instance
  return lost(hasOlderRows and (not hash or call('EXISTS', hash) == 1) and 'reverted' or 'gone')
end
if not marker and action ~= 'claim' then return {'unclaimed'} end

-- This ends a delivery's transaction, which may have emptied the hash.
if action == 'advance' then
  call('HSET', markers, markerField, sequence)
  noteFilled()
  touchFence()
  return {'done', sequence}
end

-- 'begin' starts a delivery's transaction. Its rows follow whatever it answers, so it leaves the loss for 'advance' to find.
if watched and hash and filled and call('EXISTS', hash) == 0 then
  if action ~= 'begin' and expected > 0 then return lost('vanished') end
  wipeMarkers()
end
-- The job still has every delivery for which it has no receipt.
if expected == 0 and call('HGET', markers, markerField) == WIPED then
  marker = '0'
  call('HSET', markers, markerField, marker)
end
if marker then
  noteFilled()
  return {'done', marker}
end

-- Only an instance's first claim comes this far.
call('HSET', markers, markerField, 0)
if supersedes then
  if instances[1] and instances[1] ~= instance then call('HDEL', markers, 'at:' .. instances[1]) end
  if instances[1] ~= instance then table.insert(instances, 1, instance) end
  call('HSET', markers, jobField, table.concat(instances, ' ', 1, math.min(#instances, REMEMBERED)))
end
if rolled then
  for _, name in ipairs(call('SMEMBERS', roll)) do
    if hash then call('HDEL', hash, name) elseif typeOf(name) == 'string' then call('DEL', name) end
  end
  call('DEL', roll)
  noteFilled()
end
touchFence()
return {'done', '0'}
