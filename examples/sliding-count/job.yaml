# The words of the last 10 minutes, every 10 seconds, like Spark's reduceByKeyAndWindow:
#
#   weir run --once examples/sliding-count/job.yaml
#
# Each message is in 60 windows, so the counts rise as messages come, and fall 10 minutes later.
steps:
  - files: {path: messages.jsonl, format: json}
  # Windows follow the time in each message. Without this step they follow its arrival.
  - time: sent
  - split: text
  - count: {by: word, over: 10m, every: 10s}
  - stdout
