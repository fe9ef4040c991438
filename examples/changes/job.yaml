# A table kept from a stream of inserts, updates and deletes:
#
#   weir run --once examples/changes/job.yaml
#
# In a running job, a row comes out whenever it changes, and a deleted one comes out with "_deleted": true. With an
# elasticsearch sink in place of stdout, the index is a copy of the table.
steps:
  - files: {path: changes.jsonl, format: json}
  - fold:
      by: id
      as: row
      # An update has only the columns that changed. Null removes the key.
      update: 'op == "delete" ? null : merge(state, columns)'
  - set:
      name: row.name
      plan: row.plan
  - select: [id, name, plan]
  - stdout
