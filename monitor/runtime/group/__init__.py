"""A monitor that identical daemons share, as members of a Kafka consumer group.

The `coordinator` learns from Kafka which partitions this daemon holds. The `supervisor` runs a worker for
each, with its state in Kafka, and shows them as one monitor.
"""
