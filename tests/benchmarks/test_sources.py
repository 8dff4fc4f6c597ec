"""The benchmark itself checks that its input becomes rows, and that none is rejected."""

from contextlib import closing

import pytest

from benchmarks import sources

CASES = {
    "prometheus": lambda: sources.range_answers(0, streams=3, steps=4, calls=2),
    "backtest": lambda: sources.backtests(0, streams=1, steps=2_600),
    "sparkplug": lambda: sources.sparkplug_messages(0, devices=3, size=5, calls=2),
    "telegraf": lambda: sources.telegraf_flushes(0, hosts=3, calls=1),
    "api": lambda: sources.python_rows(0, size=10, calls=2, start=sources.updating),
}


@pytest.mark.parametrize("name", sources.TRIALS)
def test_each_trial_runs_on_a_small_input(name):
    with closing(CASES[name]()) as rounds:
        assert len(next(rounds)) == 2
