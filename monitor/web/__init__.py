"""The HTTP endpoints. Handlers run on the event loop, and hand anything slow to a thread."""
