"""Benchmarks, each run as `python -m benchmarks.NAME`. They need the `dev` extra."""

import os

# Libraries read these when they are first imported.
for _library in ("OMP", "OPENBLAS", "MKL", "NUMBA"):
    os.environ[f"{_library}_NUM_THREADS"] = "1"
