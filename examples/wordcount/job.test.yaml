cases:
  - name: case and punctuation do not count
    steps:
      - input: |
          The weir holds the river.
          THE RIVER'S edge!
        table:
          - {word: the, count: 3}
          - {word: edge, count: 1}
          - {word: holds, count: 1}
          - {word: river, count: 1}
          - {word: river's, count: 1}
          - {word: weir, count: 1}

  - name: a word that leaves the top ten is removed
    steps:
      - input: [a b c d e f g h i j]
      - input: [z z]
      - expect:
          - {word: j, count: 1, _deleted: true}
          - {word: z, count: 2}
