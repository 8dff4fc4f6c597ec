import numpy as np
import pytest

from bsimon.core.rows import Rows
from bsimon.core.scorer import Scorer
from bsimon.core.settings import Settings
from bsimon.core.simulation import Fault, Plant
from bsimon.core.span import Span
from tests.support.scoring import alerts, learn, score, watch

COLUMNS = ("row", "bsi", "bsi_radius", "dbi", "drift", "alerting", "changed", "bsi_low", "bsi_high")
SETTINGS = Settings(window=Span(500), step=Span(30))
FAULTS = (Fault("volume", 2_500, 3_200, size=3), Fault("missing", 3_600, 3_900, feature=2))


def table(*results, slot=None):
    rows = np.vstack([np.column_stack([getattr(r, name) for name in COLUMNS]) for r in results])
    return rows if slot is None else rows[np.concatenate([r.slot for r in results]) == slot]


@pytest.fixture(scope="module")
def values():
    return Plant(seed=3, memory=0.6, faults=FAULTS).run(5_000).values


@pytest.fixture(scope="module")
def model(values):
    return learn(values[:2_000], SETTINGS)


def test_the_first_window_closes_one_step_after_the_baseline(values):
    assert watch(values, 2_000, SETTINGS).row[:2].tolist() == [2_030, 2_060]


@pytest.mark.parametrize("seed", range(4))
def test_batching_changes_nothing(values, model, seed):
    whole, scorer = score(model, values), Scorer(model)
    slot = scorer.open()
    cuts = np.sort(np.random.default_rng(seed).integers(len(values), size=60))
    parts = [scorer.push(np.full(len(part), slot), Rows(part)) for part in np.split(values, cuts)]

    np.testing.assert_array_equal(table(*parts), table(whole))
    assert [alert for part in parts for alert in alerts(part)] == alerts(whole)
    assert len(alerts(whole)) == 2


def test_interleaved_streams_score_as_they_do_alone(values, model):
    scorer = Scorer(model)
    streams = {scorer.open(): stream for stream in (values, values[::-1], values[:777])}
    slots = np.random.default_rng(0).permutation(np.repeat(list(streams), [5_000, 5_000, 777]))
    mixed = np.empty((len(slots), values.shape[1]))
    for slot, stream in streams.items():
        mixed[slots == slot] = stream
    together = scorer.push(slots, Rows(mixed))

    assert (np.diff(together.closed_by) > 0).all()
    for slot, stream in streams.items():
        alone = score(model, stream)
        np.testing.assert_array_equal(table(together, slot=slot), table(alone))
        assert [t.causes for t in together.transitions if t.slot == slot] == [
            t.causes for t in alone.transitions
        ]


@pytest.mark.parametrize("cut", [7, 2_801, 3_215])
def test_a_stream_moves_to_another_scorer_unchanged(values, model, cut):
    first, second = Scorer(model), Scorer(model)
    slot = first.open()
    before = first.push(np.full(cut, slot), Rows(values[:cut]))
    second.open()
    moved = second.open()
    state = first.export(np.array([slot]))
    assert second.restore_windows(np.array([moved]), state)
    assert second.restore_evidence(np.array([moved]), state)
    after = second.push(np.full(len(values) - cut, moved), Rows(values[cut:]))

    np.testing.assert_array_equal(table(before, after), table(score(model, values)))


def test_a_slot_that_is_used_again_remembers_nothing(values, model):
    scorer = Scorer(model)
    slot = scorer.open()
    scorer.push(np.full(3_000, slot), Rows(values[:3_000]))
    scorer.close(slot)
    again = scorer.push(np.full(len(values), scorer.open()), Rows(values))

    np.testing.assert_array_equal(table(again), table(score(model, values)))


def test_units_and_offsets_change_nothing(values):
    rescaled = (values - np.nanmean(values, axis=0)) * np.logspace(-9, 9, values.shape[1])
    np.testing.assert_allclose(
        table(watch(rescaled, 2_000, SETTINGS)), table(watch(values, 2_000, SETTINGS)), rtol=1e-6
    )


def test_too_few_rows_are_refused():
    with pytest.raises(ValueError, match="at least 10 rows"):
        learn(np.ones((4, 2)))
