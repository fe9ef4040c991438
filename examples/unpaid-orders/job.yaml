# Orders that were not paid within 15 minutes:
#
#   weir run --once examples/unpaid-orders/job.yaml
#
# In a running job, an order comes out once both files are past its 15 minutes. If a payment that was made in time
# turns up after that, the order comes out again with "_deleted": true.
steps:
  - files: {path: orders.jsonl, format: json}
  - time: placed
  - join:
      with:
        - files: {path: payments.jsonl, format: json}
        - time: paid
      by: order
      within: 15m
      # A left join keeps the orders with no match, and their payment's fields are null.
      kind: left
  - filter: paid == null
  - select: [order, customer, amount, placed]
  - stdout
