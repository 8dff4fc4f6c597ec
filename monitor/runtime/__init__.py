"""The running daemon. docs/architecture.md follows one row and one alert through it.

The `daemon` has a `supervisor` for each monitor, and that a `worker` for each partition that it holds. A
lone monitor is one partition. In a `group`, Kafka assigns them.
"""
