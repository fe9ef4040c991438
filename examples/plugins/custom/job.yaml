# A receiver and a sink from main.go. Build them first: go build -o plugins/ .
steps:
  - primes: {below: 1000}
  - set: {digit: prime % 10}
  - count: {by: digit, over: all}
  - cards: {path: cards, name: digit}
