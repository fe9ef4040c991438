# Keeps the state whose meaning changed after format 1: joins on null and on spelled numbers, and ranks of ISO times.
name: stored
steps:
  - files: {path: left, format: json}
  - time: {field: at, keep: 36500d, idle: 36500d}
  - select: [k, left, at]
  - fork:
      all:
        - join:
            with:
              - files: {path: right, format: json}
              - time: {field: at, keep: 36500d, idle: 36500d}
              - select: [k, right]
            by: k
            over: all
            kind: full
        - count: {by: [left, right], over: all}
        - files: out/all
      sliding:
        - join:
            with:
              - files: {path: right, format: json}
              - time: {field: at, keep: 36500d, idle: 36500d}
              - select: [k, right]
            by: k
            over: 1m
            every: 30s
            kind: left
        - count: {by: [left, right], over: all}
        - files: out/sliding
      near:
        - join:
            with:
              - files: {path: right, format: json}
              - time: {field: at, keep: 36500d, idle: 36500d}
              - select: [k, right]
            by: k
            within: 20s
            kind: full
        - count: {by: [left, right], over: all}
        - files: out/near
      inner:
        - join:
            with:
              - files: {path: right, format: json}
              - time: {field: at, keep: 36500d, idle: 36500d}
              - select: [k, right]
            by: k
            over: all
        - count: {by: [left, right], over: all}
        - files: out/inner
      pairs:
        - join:
            with:
              - files: {path: right, format: json}
              - time: {field: at, keep: 36500d, idle: 36500d}
              - select: [k, right]
            by: k
            over: all
        - filter: k != null
        - files: out/pairs
      latest:
        - last: {of: at, by: left, over: all, as: at}
        - top: {n: 2, order: [at desc]}
        - count: {by: [left, rank], over: all}
        - files: out/latest
