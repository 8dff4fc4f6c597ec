import tracemalloc
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bsimon.core.span import Span
from tests.support.windows import Stage, assert_equal_to_batch, plant

BSI_ONLY = (0, 1)
seeded = settings(derandomize=True, deadline=None, max_examples=40)
spans = st.builds(Span, st.integers(1, 120), st.booleans())
seeds = st.integers(0, 2**32)


def run(values, labels, window=300, step=70, times=None, **options):
    """Score all rows, on the baseline of the first 600. Also returns the values in the DBI's units."""
    stage = Stage(values[:600], labels[:600], window, step, **options)
    return stage.push(values, labels, times), (values - stage.scaler.centre) / stage.scaler.spread


def uneven_times(rows, seed=0):
    return (
        np.cumsum(np.random.default_rng(seed).choice([0, 1, 2, 500], rows, p=[0.2, 0.5, 0.298, 0.002])) - 99
    )


@pytest.mark.parametrize(
    ("window", "step"), [(300, 100), (300, 70), (90, 1), (100, 100), (80, 210), (5000, 150)]
)
@pytest.mark.parametrize("features", [1, 4, 9, 16])
def test_every_window_equals_the_batch_svd(window, step, features):
    values, labels = plant(rows=400 if step == 1 else 2000, features=features)
    scored, scaled = run(values, labels, window, step)
    assert scored[:, 1].tolist() == list(range(step, len(values) + 1, step))
    assert_equal_to_batch(scored[scored[:, 1] > 1], scaled, labels, window)


@pytest.mark.parametrize(("window", "step"), [(300, 100), (300, 70), (80, 210)])
def test_a_window_of_time_holds_the_rows_before_its_boundary(window, step):
    (values, labels), times = plant(), uneven_times(2000)
    scored, scaled = run(values, labels, Span(window, True), Span(step, True), times)
    assert scored[:, 1].tolist() == (np.flatnonzero(np.diff(times // step)) + 1).tolist()
    first = lambda row: np.searchsorted(times, (times[row - 1] // step + 1) * step - window)  # noqa: E731
    assert_equal_to_batch(scored, scaled, labels, first)


@pytest.mark.parametrize("step", [1, 100])
def test_a_window_of_time_may_step_by_rows(step):
    (values, labels), times = plant(rows=900), uneven_times(900)
    scored, scaled = run(values, labels, Span(200, True), step, times)
    first = np.searchsorted(times, times - 200, side="right")
    assert_equal_to_batch(scored, scaled, labels, lambda row: first[row - 1])


def test_a_window_of_rows_may_step_by_time():
    (values, labels), times = plant(), uneven_times(2000)
    scored, scaled = run(values, labels, 250, Span(60, True), times)
    assert scored[:, 1].tolist() == (np.flatnonzero(np.diff(times // 60)) + 1).tolist()
    assert_equal_to_batch(scored, scaled, labels, 250)


@pytest.mark.parametrize("tail", [300, 607])
def test_a_primed_window_reaches_back_into_the_baseline(tail):
    values, labels = plant()
    stage = Stage(values[:607], labels[:607], 300, 70, standardise=False)
    stage.panes.start(0, 607, tail)
    assert len(stage.push(values[607 - tail : 607], labels[607 - tail : 607])) == 0
    scored = stage.push(values[607:], labels[607:])
    assert scored[0, 1] == 677
    assert_equal_to_batch(scored, values, labels, 300)


def test_readings_near_a_billion_lose_nothing():
    values, labels = plant()
    scored, _ = run(values + 1e9, labels, standardise=False)
    assert_equal_to_batch(scored, values + 1e9, labels, 300)


@seeded
@given(st.lists(st.floats(-9, 9), min_size=4, max_size=4), st.floats(-1000, 1000))
def test_units_and_offsets_do_not_matter(exponents, offset):
    values, labels = plant(rows=800)
    values = np.round(values, 1)
    values[labels == 0, 1] = 2.0
    converted = (values + offset) * 10.0 ** np.array(exponents)
    np.testing.assert_allclose(run(converted, labels)[0], run(values, labels)[0], rtol=1e-9)


@pytest.mark.parametrize("spike", [1e12, -1e300])
@pytest.mark.parametrize("sensors", [[1], [0, 1, 2, 3]])
def test_a_spike_leaves_no_trace_after_the_window(spike, sensors):
    values, labels = plant()
    clean, _ = run(values, labels)
    values[1000, sensors] = spike
    scored, _ = run(values, labels)
    inside = (scored[:, 1] > 1000) & (scored[:, 1] <= 1300)
    assert np.array_equal(scored[~inside], clean[~inside])
    assert np.isfinite(scored).all()
    assert (scored[inside, 2:4] < clean[inside, 2:4]).all()


@pytest.mark.parametrize("noise", [1e-2, 1e-4, 1e-6])
@pytest.mark.parametrize("everywhere", [True, False])
def test_nearly_collinear_sensors_keep_their_digits(noise, everywhere):
    values, labels = plant(features=8)
    rows = everywhere | (labels == 1)
    values[rows, 2] = values[rows, 0] + noise * values[rows, 2]
    values[rows, 7] = values[rows, 2] - 2 * values[rows, 5] + noise * values[rows, 7]
    scored, scaled = run(values, labels)
    assert_equal_to_batch(scored, scaled, labels, 300)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_constant_empty_copied_and_summed_channels_leave_the_bsi_alone(offset):
    values, labels = plant()
    values += offset
    extra = [np.full(2000, 0.1), np.full(2000, np.nan), values[:, 1] * 1.8 + 32, values[:, 0] + values[:, 3]]
    scored, _ = run(np.column_stack([values, *extra]), labels)
    assert_equal_to_batch(scored, values, labels, 300, columns=BSI_ONLY)


@pytest.mark.parametrize("spelling", ["%.2f", "%.6f", "%.6g", "%.12g"])
@pytest.mark.parametrize("unit", [1, 3.7e-5])
def test_so_do_copies_and_sums_that_were_rounded_for_a_file(spelling, unit):
    values, labels = plant()
    wider = np.column_stack([values, values[:, 1] * 1.8 + 32, values[:, 0] + values[:, 3]])
    wider = np.char.mod(spelling, wider).astype(float) * unit
    assert_equal_to_batch(run(wider, labels)[0], wider[:, :4], labels, 300, columns=BSI_ONLY)


def test_a_close_twin_that_differs_by_more_than_rounding_counts():
    values, labels = plant()
    values[:, 3] = values[:, 0] + 1e-4 * values[:, 3]
    scored, scaled = run(values.round(4), labels)
    assert_equal_to_batch(scored, scaled, labels, 300)


def test_a_channel_that_was_flat_in_the_baseline_stays_out():
    values, labels = plant()
    scored, scaled = run(np.column_stack([values, np.arange(2000) // 700]), labels)
    assert_equal_to_batch(scored, scaled[:, :4], labels, 300)


@pytest.mark.parametrize("reading", [np.nan, 2.5])
@pytest.mark.parametrize("collinear", [False, True])
@pytest.mark.parametrize("sensor", [0, 1, 3])
def test_a_dead_or_stuck_sensor_is_left_out_until_it_returns(reading, collinear, sensor):
    values, labels = plant(rows=2500)
    if collinear:
        values[:, 3] = values[:, 0] + 1e-5 * values[:, 3]
    values[1000:1700, sensor] = reading
    scored, scaled = run(values, labels)
    rows = scored[:, 1]
    out = (rows >= (1100 if np.isnan(reading) else 1300)) & (rows <= 1700)
    assert np.isfinite(scored).all()
    assert_equal_to_batch(scored[out], np.delete(scaled, sensor, axis=1), labels, 300)
    assert_equal_to_batch(scored[rows >= 2000], scaled, labels, 300)


def test_a_stuck_sensor_with_gaps_is_still_stuck():
    values, labels = plant()
    values[700:, 2] = 2.5
    values[700::20, 2] = np.nan
    scored, scaled = run(values, labels)
    assert_equal_to_batch(scored[scored[:, 1] >= 1000], scaled[:, [0, 1, 3]], labels, 300)


def test_a_sensor_that_one_regime_lacks_is_left_out():
    values, labels = plant(regimes=6)
    values[(labels == 0) & (np.arange(2000) >= 600), 2] = np.nan
    scored, scaled = run(values, labels)
    assert_equal_to_batch(scored[scored[:, 1] >= 900], scaled[:, [0, 1, 3]], labels, 300)


def test_copies_stand_in_for_failed_sensors():
    values, labels = plant()
    wider = np.column_stack([values, values[:, 0] + values[:, 1], 2 * (values[:, 0] + values[:, 1])])
    wider[700:, 0] = wider[1400:, 1] = np.nan
    scored, _ = run(wider, labels)
    rows = scored[:, 1]
    assert_equal_to_batch(scored[(rows >= 800) & (rows <= 1400)], values, labels, 300, columns=BSI_ONLY)
    assert_equal_to_batch(scored[rows >= 1500], wider[:, 2:5], labels, 300, columns=BSI_ONLY)


@pytest.mark.parametrize("share", [0.03, 0.45])
def test_scattered_gaps_take_their_estimates(share):
    values, labels = plant()
    values[np.random.default_rng(0).random(values.shape) < share] = np.nan
    scored, scaled = run(values, labels)
    assert_equal_to_batch(scored, np.nan_to_num(scaled), labels, 300)


def test_new_states_join_and_rows_without_one_do_not():
    values, labels = plant(regimes=12)
    labels[:600] %= 2
    labels[::7] = -1
    scored, scaled = run(values, labels)
    assert_equal_to_batch(scored, scaled, labels, 300)


def test_components_apply_to_each_window():
    values, labels = plant(features=9)
    scored, scaled = run(values, labels, components=3)
    assert_equal_to_batch(scored, scaled, labels, 300, components=3)


def test_shares_and_singular_values_are_those_of_the_last_closed_window():
    values, labels = plant(rows=1045)
    stage = Stage(values, labels, 300, 70, slots=2, standardise=False)
    stage.push(values, labels)
    groups = [values[680:980][labels[680:980] == k] for k in range(3)]
    expected = np.array([np.linalg.svd(rows - rows.mean(axis=0), compute_uv=False) for rows in groups])
    summary, (p, q) = stage.windows.regimes(0), stage.windows.shares(np.arange(2))

    assert summary.counts.tolist() == [len(rows) for rows in groups]
    means = summary.means * stage.scaler.spread + stage.scaler.centre
    np.testing.assert_allclose(means, [rows.mean(axis=0) for rows in groups], rtol=1e-9)
    np.testing.assert_allclose(summary.singular_values, expected, rtol=1e-9)
    np.testing.assert_allclose(p[0], summary.counts / 300)
    np.testing.assert_allclose(q[0], expected.prod(axis=1) / expected.prod(axis=1).sum(), rtol=1e-9)
    assert np.isnan([p[1], q[1]]).all()


def rough_stream(seed):
    """Rows with gaps, a stuck stretch, unlabelled rows, a new state and uneven times."""
    random = np.random.default_rng(seed)
    values, labels = plant(rows=500, seed=seed)
    values[random.random(values.shape) < 0.02] = np.nan
    values[150:330, 1], values[300:400, 2] = 1.0, np.nan
    labels[random.random(500) < 0.05] = -1
    labels[200:230] = 3 + seed % 3
    return values, labels, uneven_times(500, seed)


@seeded
@given(spans, spans, seeds, st.lists(st.integers(0, 500), max_size=60))
def test_batch_boundaries_change_no_bit(window, step, seed, cuts):
    stream = rough_stream(seed)
    whole, parts = Stage(*plant(), window, step), Stage(*plant(), window, step)
    scored = [parts.push(*(part[a:b] for part in stream)) for a, b in pairwise([0, *sorted(cuts), 500])]
    assert np.array_equal(np.vstack(scored), whole.push(*stream), equal_nan=True)


@seeded
@given(spans, spans, seeds)
def test_interleaved_streams_score_as_they_do_alone(window, step, seed):
    streams = [rough_stream(seed + slot) for slot in range(3)]
    slots = np.repeat(np.arange(3), 500)
    arrival = np.sort(np.random.default_rng(seed).integers(0, 100, (3, 500)), axis=1).ravel()
    rows = [np.concatenate(parts) for parts in zip(*streams, strict=True)]
    stage = Stage(*plant(), window, step, slots=3)
    scored = np.vstack([stage.push(*(part[arrival == n] for part in (*rows, slots))) for n in range(100)])
    for slot, stream in enumerate(streams):
        alone = Stage(*plant(), window, step).push(*stream)
        assert np.array_equal(scored[scored[:, 0] == slot, 1:], alone[:, 1:], equal_nan=True)


@seeded
@given(spans, spans, seeds, st.integers(0, 500))
def test_a_stream_moved_to_a_used_slot_goes_on_unchanged(window, step, seed, cut):
    stream = rough_stream(seed)
    old, new = Stage(*plant(), window, step), Stage(*plant(), window, step, slots=2)
    old.push(*(part[:cut] for part in stream))
    new.push(*rough_stream(seed + 1), slots=1)
    new.panes.restore([1], old.panes.export([0]))
    new.windows.restore([1], old.windows.export([0]))
    assert np.array_equal(
        new.windows.shares([1])[1][0, :3], old.windows.shares([0])[1][0, :3], equal_nan=True
    )
    rest = [part[cut:] for part in stream]
    assert np.array_equal(new.push(*rest, slots=1)[:, 1:], old.push(*rest)[:, 1:], equal_nan=True)


def test_a_window_stored_by_another_model_is_refused():
    old, new = Stage(*plant(features=3), 100, 10), Stage(*plant(), 100, 10)
    with pytest.raises(ValueError, match="stored"):
        new.windows.restore([0], old.windows.export([0]))


def test_a_cleared_slot_starts_afresh_and_memory_stays_flat():
    stream, stage = rough_stream(0), Stage(*plant(), 100, 7)
    first = stage.push(*stream)
    tracemalloc.start()
    for _ in range(200):
        stage.panes.clear(0)
        stage.windows.clear(0)
        again = stage.push(*stream)
    for _ in range(200):
        stage.push(*stream[:2])
    grown = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert np.array_equal(again, first, equal_nan=True)
    assert grown < 200_000


def test_a_window_that_cannot_fit_is_refused_at_once():
    with pytest.raises(ValueError, match="use a longer step or a shorter window"):
        Stage(*plant(), 10**9, 1)
