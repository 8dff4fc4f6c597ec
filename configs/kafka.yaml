# A fleet whose rows are in a Kafka topic, as JSON, CSV or Influx line protocol.
# Let producers set the machine as the message's key: it names the stream, and keeps its rows in order.

state_dir: state                  # With it, every message counts exactly once, even across a crash.

monitors:
  - name: pumps
    source:
      type: kafka
      brokers: [127.0.0.1:9092]
      topic: telemetry
      options:                    # These go to librdkafka.
        auto.offset.reset: earliest   # Or latest, to pass over what the topic holds at the first start.
        # security.protocol: sasl_ssl
        # sasl.mechanism: SCRAM-SHA-512
        # sasl.username: bsimon
        # sasl.password: {file: /run/secrets/kafka}
    fields: {time: ts}            # Default: a time that is found in the record, or else the message's.
