-- wrk's script: sends requests picked at random from a file. Arguments: the file, and a seed.
local requests = {}

function init(args)
  local file = assert(io.open(args[1], "rb"))
  for text in file:read("*a"):gmatch("%Z+") do requests[#requests + 1] = text end
  file:close()
  math.randomseed(tonumber(args[2]))
  collectgarbage()
  -- Reading takes a while, and a pair must start together: say so, and wait for the end of the input.
  io.write("ready\n")
  io.flush()
  io.read()
end

function request() return requests[math.random(#requests)] end

function done(summary)
  local e = summary.errors
  io.write(string.format("failures: %d\n", e.connect + e.read + e.write + e.timeout))
end
