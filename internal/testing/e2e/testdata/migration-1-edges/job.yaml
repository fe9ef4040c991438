steps:
  - files: {path: orders, format: json, settle: 0s}
  - time: {field: at, ahead: 36500d, keep: 3650d}
  - fork:
      hours:
        - join:
            with:
              - files: {path: payments, format: json, settle: 0s, id: near}
              - time: {field: at, ahead: 36500d, keep: 3650d}
            by: order
            within: 15m
            kind: left
        - count: {over: 1h}
        - files: out/hours
      ahead:
        - join:
            with:
              - files: {path: payments, format: json, settle: 0s, id: windowed}
              - time: {field: at, ahead: 36500d, keep: 3650d}
            by: order
            over: 1h
            kind: left
        - select: [order, at, at_right]
        - files: out/ahead
      levels:
        - count: {by: shop, over: all}
        - set: {busy: count > 2}
        - files: out/levels
      shops:
        - count: {by: shop, over: all}
        - files: out/shops
