# Sorts points into two clusters, which it learns as it goes:
#
#   go run ./examples/plugins/weir run --once examples/plugins/kmeans/job.yaml
#
# A point's distance is that from the nearest centre before the point moved it, so a large one marks an outlier.
steps:
  - files: {path: points.jsonl, format: json}
  - kmeans: {fields: [x, y], k: 2}
  - set:
      distance: round(distance, 2)
  - select: [id, cluster, distance]
  - stdout
