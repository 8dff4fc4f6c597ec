"""Streams and their life cycle. `monitor.engine.engine.Engine` is the same under run, replay and demo."""
