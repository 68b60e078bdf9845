# A consumer that learns of SIGTERM from a trap. Its stdout is buffered.
queue = (1..500).to_a
stopping = false
trap("TERM") { stopping = true }
warn "consuming"
sleep 0.02 until stopping
puts "drained #{queue.shift}" until queue.empty?
print "last words"
