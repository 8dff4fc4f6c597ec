"""The service around `core`: input, streams, state and output."""
