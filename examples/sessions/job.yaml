# Visits to a site, each of which ends when its user has been away for 30 minutes:
#
#   weir run --once examples/sessions/job.yaml
#
# The last click in the file is late, and falls between two of Ada's visits, which makes them one.
steps:
  - files: {path: clicks.jsonl, format: json}
  - time: at
  - aggregate:
      by: user
      gap: 30m
      into:
        clicks: count()
        entry: first(page)
        exit: last(page)
  - set:
      # The window ends 30 minutes after the last click. One time minus another is a number of seconds.
      minutes: (window_end - window_start) / 60 - 30
  - select: [user, window_start, minutes, clicks, entry, exit]
  - stdout
