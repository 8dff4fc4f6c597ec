"""Regimes: `learn` finds them in a baseline, and the frozen `model` assigns rows to them."""
