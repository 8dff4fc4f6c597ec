"""A streaming drift monitor for sensor and Markov-state data."""
