-- wrk's script. Arguments: method, path, body, text that every answer has, keys, most requests (0: any), headers.
-- In the request, @KEY@ cycles from 1 to `keys`, and @ID@ is never the same twice, even between runs.
-- @THREAD@ is, on the toss of a coin, a new thread or any that this run began. So half of the batches are a
-- thread's first, and threads are as long, at any rate. A fixed set would fill up sooner for the faster server.

local threads = {}
local parts, sent, expected, keys, most, first_key, run
local begun = 0
-- The newest threads are not picked, since their first batch may still be running.
local IN_FLIGHT = 32

local function pick_thread()
  if begun > IN_FLIGHT and math.random() < 0.5 then return run .. math.random(begun - IN_FLIGHT) end
  begun = begun + 1
  return run .. begun
end

function setup(thread)
  threads[#threads + 1] = thread
end

function init(args)
  local random = assert(io.open("/dev/urandom", "rb"))
  local a, b, c, d = random:read(4):byte(1, 4)
  random:close()
  run, first_key = string.format("%02x%02x%02x%02x-", a, b, c, d), a * 256 + b
  math.randomseed(first_key)
  expected, keys, most = args[4], tonumber(args[5]), tonumber(args[6])
  sent, right, wrong, shed, refused, example = 0, 0, 0, 0, 0, ""

  local head = args[1] .. " " .. args[2] .. " HTTP/1.1\r\nHost: " .. wrk.host .. ":" .. wrk.port .. "\r\n"
  for index = 7, #args do head = head .. args[index] .. "\r\n" end
  parts = {head = head, body = args[3], picks_threads = head:find("@THREAD@", 1, true)}
  if not (head .. args[3]):find("@%u+@") then
    parts.whole = head .. "Content-Length: " .. #args[3] .. "\r\n\r\n" .. args[3]
  end
end

function request()
  sent = sent + 1
  if most > 0 and sent >= most then wrk.thread:stop() end
  if parts.whole then return parts.whole end
  local values = {KEY = (first_key + sent) % keys + 1, ID = run .. sent}
  if parts.picks_threads then values.THREAD = pick_thread() end
  local body = parts.body:gsub("@(%u+)@", values)
  return parts.head:gsub("@(%u+)@", values) .. "Content-Length: " .. #body .. "\r\n\r\n" .. body
end

function response(status, _, body)
  if status == 503 then
    shed = shed + 1
  elseif status < 200 or status > 299 then
    refused = refused + 1
  elseif not body:find(expected, 1, true) or body:find('"error"', 1, true) or body:find('"isError":true', 1, true) then
    wrong = wrong + 1
  else
    right = right + 1
    return
  end
  if example == "" then example = status .. " " .. body:sub(1, 600):gsub("%s+", " ") end
end

function done(summary, latency)
  local function total(name)
    local sum = 0
    for _, thread in ipairs(threads) do sum = sum + thread:get(name) end
    return sum
  end
  local errors = summary.errors
  print(string.format(
    'result {"seconds": %f, "right": %d, "wrong": %d, "shed": %d, "refused": %d, "broken": %d, "p50": %f, "p99": %f}',
    summary.duration / 1e6, total("right"), total("wrong"), total("shed"), total("refused"),
    errors.connect + errors.read + errors.write + errors.timeout,
    latency:percentile(50) / 1000, latency:percentile(99) / 1000))
  print("example " .. threads[1]:get("example"))
end
