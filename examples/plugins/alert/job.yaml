# Rivers that stay above three metres for half an hour:
#
#   go run ./examples/plugins/weir run --once examples/plugins/alert/job.yaml
#
# The gauge at the mill falls silent while the water is high, so only the timer can report it.
steps:
  - files: {path: levels.jsonl, format: json}
  - time: time
  - alert: {by: gauge, field: metres, above: 3, for: 30m}
  - stdout
