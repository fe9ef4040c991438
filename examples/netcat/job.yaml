# Spark's NetworkWordCount. Run `nc -lk 9999` in one terminal and this job in another, then type into the first:
#
#   weir run examples/netcat/job.yaml
batch: 1s
steps:
  - socket: localhost:${PORT:-9999}
  - split
  - count: word
  - print
