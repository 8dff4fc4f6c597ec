"""Guesses how input is laid out, from a sample of it."""
