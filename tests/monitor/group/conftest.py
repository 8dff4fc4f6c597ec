from tests.monitor.sources.conftest import kafka

__all__ = ["kafka"]
