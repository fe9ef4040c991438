# Each hour's two busiest pages and its share of server errors, from an Apache or nginx log:
#
#   weir run --once examples/access-log/job.yaml
#
# The star takes in rotated logs too. For a real server, set LOGS=/var/log/nginx.
steps:
  - files:
      path: ${LOGS:-.}/access.log*
      format: access_log
  - time: time
  - fork:
      pages:
        - filter: status < 400
        - set:
            page: split(path, "?")[0]
        - count: {by: page, as: views, over: 1h}
        - top: {n: 2, order: [views desc, page]}
        - select: [window_start, rank, page, views]
        - stdout
      errors:
        - aggregate:
            over: 1h
            into:
              requests: count()
              errors: count(status >= 500)
        - set:
            error_rate: round(errors / requests, 3)
        - select: [window_start, requests, errors, error_rate]
        - stdout
