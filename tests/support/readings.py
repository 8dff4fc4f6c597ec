"""A small table for tests of the service. Run as a module, it is replayed, which compiles the kernels."""

import numpy as np
import polars as pl

SETTINGS = """
    fields: {time: ts, key: pump}
    baseline: {size: 600}
    window: {size: 100, step: 20}
"""
FLAGS = ("--time", "ts", "--key", "pump", "--baseline", "600", "--window", "100", "--step", "20")


def readings(rows=1000, pumps=("a",), fault_from=None):
    """`rows` for each pump, one a second, in two regimes. From `fault_from` on, the last pump vibrates."""
    random = np.random.default_rng(7)
    second = np.arange(rows).repeat(len(pumps))
    pump = np.tile(np.array(pumps, object), rows)
    noise = random.normal(size=(3, len(second)))
    loaded = second // 25 % 2
    faulty = (pump == pumps[-1]) & (second >= (rows if fault_from is None else fault_from))
    return pl.DataFrame(
        {
            "ts": 1_700_000_000 + second,
            "pump": pl.Series(pump.tolist()),
            "flow": 30 + 12 * loaded + noise[0],
            "pressure": 4 + 2 * loaded + 0.2 * noise[1],
            "vibration": 1 + 0.1 * noise[2] + 0.6 * faulty,
        }
    )


def monitor_yaml(source="{type: http}", name="pumps"):
    """One entry of `monitors`, with the same settings as `FLAGS`."""
    return f"  - name: {name}\n    source: {source}{SETTINGS}"
