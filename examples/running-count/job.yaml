# Running totals of the words in a folder, like Spark's updateStateByKey:
#
#   weir run examples/running-count/job.yaml
#
# Add a file to texts/, or append to one, and the totals that change are printed. Kill the job and start it again: it
# goes on from where it was. `weir state examples/running-count/job.yaml` prints all the totals.
steps:
  - files: ${TEXTS:-texts}
  - split
  - count: {by: word, over: all}
  - print: 20
