"""Printing the results of `score` and `balance`."""
