# A fleet too large for one daemon, or one that must outlive a machine. Run this same file on each worker.
# Producers must set the machine as the message's key, so that its rows keep to one partition.

state_dir: none                   # The state is in Kafka.
checkpoint_every: 5m              # After a crash, up to this much input is scored again.

monitors:
  - name: pumps
    source:
      type: kafka
      brokers: [127.0.0.1:9092]
      topic: telemetry
      state_topic: bsimon-state   # Compacted. It is created if it does not exist.
    fields: {time: ts}
