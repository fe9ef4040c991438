# The most common words of a text:
#
#   weir run --once examples/wordcount/job.yaml
#
# Without --once it keeps running, and the counts follow whatever is appended to the file.
steps:
  - files: weirs.txt
  - set:
      line: lower(line)
  - split: {pattern: "[^\\p{L}']+"}
  - count: {by: word, over: all}
  - top: {n: 10, order: [count desc, word]}
  - select: [word, count]
  # In a running job, a batch can remove ten words and add ten.
  - print: 20
