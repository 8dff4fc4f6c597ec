"""The work behind `score` and `balance`, imported only once their flags are found good."""
