# Keeps every kind of state. Its windows wait a century for late records, so that the fixtures do not age.
name: stored
timezone: Europe/Paris
steps:
  - files: {path: in, format: csv}
  - time: {field: at, keep: 36500d, idle: 36500d}
  - fork:
      totals:
        - aggregate:
            by: user
            over: all
            into:
              orders: count()
              spent: sum(amount)
              mean: avg(amount)
              least: min(amount)
              most: max(amount)
              items: distinct(item)
              about: approx_distinct(item)
              median: quantile(amount, 0.5)
              earliest: first(item)
              latest: last(item)
              all: collect(item)
        - filter: orders > 1
        - top: {n: 2, order: [spent desc]}
        - files: out/totals
      tumbling:
        - sum: {of: amount, by: item, over: 1h}
        - max: sum
        - files: out/tumbling
      sliding:
        - count: {by: item, over: 1h, every: 20m}
        - files: out/sliding
      sessions:
        - count: {by: user, gap: 30m}
        - files: out/sessions
      folded:
        - fold: {by: user, start: "0", update: state * 2 + 1}
        - files: out/folded
      fresh:
        - dedupe: [user, item]
        - count: {over: all}
        - files: out/fresh
      pairs:
        - join:
            by: user
            within: 1h
            kind: left
            with:
              - files: {path: visits, format: json}
              - time: {field: at, keep: 36500d, idle: 36500d}
        - files: out/pairs
