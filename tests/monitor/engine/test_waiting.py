"""Streams that become ready to learn together take turns."""

import numpy as np
import pytest

from tests.support.engines import SECOND, START, alerts, batch, engine, readings

KEYS = [f"pump {number}" for number in range(6)]
ROWS = 5000


def fleet():
    """Each pump has a fault that ends by itself, after over an hour, and one that lasts. It often stops."""
    values = np.stack([readings(ROWS, seed=seed) for seed in range(len(KEYS))], axis=1)
    values[2700:3100, :, 1] += 5 * values[:, :, 1].std(axis=0)
    values[4600:, :, 2] += 5 * values[:, :, 2].std(axis=0)
    values[:, :, 3] = (np.arange(ROWS) % 40 > 2)[:, None]
    return values.reshape(-1, 4), (START + 60 * SECOND * np.arange(ROWS)).repeat(len(KEYS)), KEYS * ROWS


def run(settings, quota, turn_every):
    target, outputs, most_waiting, late = engine(**settings), [], 0, []

    def give_turn():
        key, row = next(iter(target.waiting_rows().items()))
        outputs.append(target.catch_up(key))
        late.extend((alert, row) for alert in outputs[-1].alerts)

    values, times, keys = fleet()
    for number, start in enumerate(range(0, len(values), 700)):
        part = slice(start, start + 700)
        target.waiting.quota = quota
        outputs.append(target.ingest(batch(values[part], times[part], keys[part]), 0.0))
        most_waiting = max(most_waiting, len(target.waiting_rows()))
        if number % turn_every == 0 and target.waiting_rows():
            give_turn()
    while target.waiting_rows():
        give_turn()
    assert all(alert.row + (alert.reason == "relearned") > row for alert, row in late)
    end = target.snapshot(0.0)
    told = sorted((alert.to_dict() for alert in alerts(outputs)), key=lambda alert: alert["stream"])
    return (told, end.accepted, end.rows, end.scores, end.bands), most_waiting, len(late)


@pytest.mark.parametrize(
    "settings",
    [
        {"baseline": {"size": 600}},
        {"baseline": {"size": "10h"}, "window": {"size": "3h", "step": "1h"}},
        {"baseline": {}},
        {"baseline": {"size": 600}, "running": "vibration > 0"},
    ],
    ids=["rows", "time", "young", "stops"],
)
def test_results_do_not_depend_on_when_a_stream_has_its_turn(settings):
    expected, most_waiting, _ = run(settings, np.inf, 1)
    assert not most_waiting
    assert len(expected[0]) >= 2 * len(KEYS)
    for quota, turn_every in [(0, 9), (1, 5)]:
        outcome, most_waiting, late = run(settings, quota, turn_every)
        assert most_waiting >= len(KEYS) - 1
        assert late
        np.testing.assert_equal(outcome, expected)


def test_a_waiting_stream_that_is_forgotten_keeps_its_alerts_and_its_baseline():
    values, times, keys = fleet()
    outcomes = []
    for quota in (np.inf, 0):
        target = engine(limits={"forget_after": "1m"})
        target.waiting.quota = quota
        outputs = [target.ingest(batch(values, times, keys), 0.0), target.tick(100.0)]
        target.ingest(batch(values[:6], times[-6:] + SECOND, KEYS), 100.0)
        assert not target.snapshot(100.0).learning.any()
        outcomes.append(sorted((alert.stream, alert.row, alert.status) for alert in alerts(outputs)))
    assert outcomes[0] == outcomes[1] != []
