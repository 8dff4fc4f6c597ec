"""Drift: signals from each row, limits from the baseline, evidence over time, the alert and its causes."""
