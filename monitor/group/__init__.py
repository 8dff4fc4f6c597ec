"""A monitor that identical daemons share, as members of a Kafka consumer group.

Kafka says who holds which partition (`membership`). Each one held is a `shard`, with a pipeline of its own,
whose state is in the same partition of a compacted topic (`store`). The `runner` shows them as one monitor.
"""
