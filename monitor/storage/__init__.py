"""What a worker keeps across restarts: one `StateStore` contract (`base`), on `disk` and in `kafka`."""
