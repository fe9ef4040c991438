# The circles of people who know each other, and their sizes:
#
#   go run ./examples/plugins/weir run --once examples/plugins/components/job.yaml
#
# When an edge joins two circles, the rows of the smaller are replaced, and its count is withdrawn.
steps:
  - files: {path: edges.jsonl, format: json}
  - components
  - count: {by: component, as: people}
  - stdout
