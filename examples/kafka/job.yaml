# Running word totals over a Kafka topic, which a kill or a restart leaves exact. Start the job, and send it lines with
# Kafka's console producer or with kcat:
#
#   weir run examples/kafka/job.yaml
#   kafka-console-producer.sh --bootstrap-server localhost:9092 --topic lines --command-config examples/kafka/producer.properties
#   kcat -F examples/kafka/producer.properties -P -t lines
#
# Where an older console producer does not know --command-config, it is --producer.config.
batch: 1s
steps:
  - kafka:
      brokers: ${BROKERS:-localhost:9092}
      topics: lines
      group: wordcount # only for lag tools, such as kafka-consumer-groups.sh
  - split
  - count: {by: word, over: all}
  - print
