"""The work of `replay` and `learn`. Apart from `paths`, it is imported only once their flags have passed."""
