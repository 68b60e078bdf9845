# A consumer that learns of SIGTERM from an exception, and then dies of it.
queue = (1..500).to_a
begin
  warn "consuming"
  sleep
rescue SignalException
  puts "drained #{queue.shift}" until queue.empty?
  print "last words"
  raise
end
