import hashlib
import json
import lzma
import tracemalloc
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest

from bsimon.monitor.engine import saving
from bsimon.monitor.errors import UserError
from bsimon.monitor.state.baseline_file import read_baseline
from tests.monitor.engine.stored.write import FEATURES, FOLDER, SETTINGS, pump
from tests.support.engines import alerts, batch, engine, windows

ODD_VALUES = [None, -1, 0, 2**40, 2**70, 1.5, "", "x", "|O", "<U9", [], [2**40, 0], [-1], {}, {"array": "0"}]


def fixture(name):
    return lzma.decompress((FOLDER / f"{name}.xz").read_bytes())


def signed(body):
    return body + hashlib.sha256(body).digest()


def frames_of(data):
    while data:
        end = 8 + int.from_bytes(data[:8], "little")
        yield data[8:end]
        data = data[end:]


def framed(frames):
    return b"".join(len(frame).to_bytes(8, "little") + frame for frame in frames)


def garbled(archive, random):
    """The archive with one value of its header changed or gone, under a checksum that matches."""
    first, header, arrays = archive[:-32].split(b"\n", 2)
    tree, places = json.loads(header), []
    waiting = [tree]
    while waiting:
        node = waiting.pop()
        keys = list(node) if isinstance(node, dict) else range(len(node))
        places += [(node, key) for key in keys]
        waiting += [node[key] for key in keys if isinstance(node[key], dict | list)]
    node, key = places[random.integers(len(places))]
    node[key] = ODD_VALUES[random.integers(len(ODD_VALUES))]
    if random.random() < 0.1:
        del node[key]
    return signed(b"\n".join([first, json.dumps(tree).encode(), arrays]))


@pytest.mark.parametrize("renamed", [False, True])
def test_a_baseline_of_format_1_opens_even_if_learned_models_have_changed(tmp_path, renamed):
    data = fixture("baseline-1")
    assert b'"Regimes"' in data
    (tmp_path / "b").write_bytes(signed(data[:-32].replace(b'"Regimes"', b'"Former"')) if renamed else data)
    target = engine(baseline={"file": tmp_path / "b"}, window={})
    healthy, sick = (target.ingest(pump("new", 200, seed=5, shift=shift), 0.0) for shift in (0, 7))
    assert windows([healthy])["row"][:2].tolist() == [20, 40]
    assert (healthy.alerts, sick.alerts[0].causes[0].feature) == ((), "pressure")


def test_a_baseline_of_format_2_opens():
    assert read_baseline(fixture("baseline-2"), "it").features == ("flow", "pressure")


@pytest.mark.parametrize("details", [False, True])
@pytest.mark.parametrize(("name", "rows"), [("state-1", 500), ("state-2", 500), ("state-3", 900)])
def test_a_state_of_each_format_opens(name, rows, details):
    target = engine(details=details, **SETTINGS)
    assert not target.load(fixture(name), 0.0).alerts
    snapshot = target.snapshot(0.0)
    assert (snapshot.keys, snapshot.rows.tolist()) == (("sick", "young"), [rows, 100])
    assert [alert.stream for alert in snapshot.firing] == ["sick"]
    outputs = [target.ingest(pump(key, 400, seed=6), 0.0) for key in snapshot.keys]
    # Under limits that were fitted anew, it may first name another cause.
    assert {alert.id for alert in alerts(outputs)} == {snapshot.firing[0].id}
    assert [alert for alert in alerts(outputs) if not alert.firing] == [alerts(outputs)[-1]]
    assert windows(outputs[1:])["row"][0] == 320


@pytest.mark.parametrize("name", ["state-1", "state-2"])
def test_an_alert_of_a_format_without_records_becomes_an_incident_and_is_recorded_from_then_on(name):
    target = engine(details=True, **SETTINGS)
    target.load(fixture(name), 0.0)
    target.ingest(pump("sick", 20, seed=6, shift=7), 0.0)
    snapshot = target.snapshot(0.0)
    (incident,) = snapshot.records.incidents
    assert (incident.id, incident.fired.row <= 500) == (snapshot.firing[0].id, True)
    assert snapshot.records.exhibit(incident).row.tolist() == list(range(501, 521))


def test_a_state_of_format_3_has_its_incidents_with_their_readings_and_its_charts():
    target = engine(details=True, **SETTINGS)
    target.load(fixture("state-3"), 0.0)
    records = target.snapshot(0.0).records
    assert [bool(incident.resolved) for incident in records.incidents] == [True, False]
    for incident, first, rows in zip(
        records.incidents, (401, 801), (pump("", 30, 4, -7), pump("", 100, 2, 7)), strict=True
    ):
        exhibit = records.exhibit(incident)
        sensor = next(each for each in exhibit.sensors if each.feature == "pressure").lists(6)
        start = exhibit.row.tolist().index(first)
        assert sensor["value"][start : start + len(rows)] == pytest.approx(rows.values[:, 1], abs=1e-4)
        assert np.mean(sensor["expected"][:start]) == pytest.approx(np.mean(sensor["value"][:start]), abs=1)
    assert target.detail("sick").history.row.tolist() == list(range(320, 901, 20))


def test_a_stream_of_model_version_2_keeps_its_change_and_its_new_level():
    """It had 2,000 healthy rows, and then 1,000 in which the pressure was 12 higher."""
    target = engine(**SETTINGS, alerts={"settle_after": 200})
    loaded = target.load(fixture("state-2-changed"), 0.0)
    assert (loaded.alerts, "afresh" in " ".join(loaded.notes)) == ((), False)
    assert [alert.kind for alert in target.snapshot(0.0).firing] == ["change"]

    assert not target.ingest(pump("old", 3_000, seed=3, shift=12), 0.0).alerts
    worse = target.ingest(pump("old", 60, seed=4, shift=40), 0.0).alerts[0]
    assert (worse.kind, worse.causes[0].feature) == ("drift", "pressure")
    back = target.ingest(pump("old", 4_000, seed=5), 0.0).alerts
    assert [(alert.kind, alert.reason) for alert in back] == [("drift", "recovered"), ("change", "recovered")]


def test_a_state_of_format_3_keeps_what_people_did():
    """A step of 12 in one stream's pressure was accepted, and another stream was paused for an hour."""
    target = engine(details=True, **SETTINGS)
    target.load(fixture("state-3-acted"), 0.0)
    assert not target.ingest(pump("accepted", 200, seed=4, shift=12), 0.0).alerts
    assert not target.ingest(pump("paused", 200, seed=5, shift=12), 0.0).alerts
    undone = target.act(lambda to: to.undo(["accepted"]), 0.0).alerts
    assert [(alert.stream, alert.status) for alert in undone] == [("accepted", "firing")]


def two_modes(rows, seed, shift=0.0):
    random = np.random.default_rng(seed)
    modes = np.cumsum(random.random((rows, 1)) < 0.1, axis=0) % 2
    return batch(random.normal(size=(rows, 2)) + 20 * modes + [0, shift], features=FEATURES)


def test_a_state_of_format_3_keeps_the_offsets_of_a_step():
    """A step of 15 in pressure, which is most of the way from one mode to the other, was accepted."""
    target = engine(details=True)
    target.load(fixture("state-3-offsets"), 0.0)
    for seed, shift in enumerate((15, 0, 15), 4):
        assert not target.ingest(two_modes(200, seed, shift), 0.0).alerts
    assert target.ingest(two_modes(20, seed=7, shift=50), 0.0).alerts


def test_a_state_of_format_3_keeps_a_jump():
    """The machine has one mode, and a jump of 15 in pressure was accepted."""
    target, random = engine(details=True), np.random.default_rng(4)
    target.load(fixture("state-3-jumps"), 0.0)
    for shift in (15, 0, 15, 25):
        rows = batch(random.normal(size=(200, 2)) + np.array([0, shift]), features=FEATURES)
        assert bool(target.ingest(rows, 0.0).alerts) == (shift == 25)


def test_a_newer_state_is_named(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(saving, "FRAME", replace(saving.FRAME, version=99))
        data = b"".join(engine().save().data)
    with pytest.raises(UserError, match="of format 99, and this bsimon reads up to format 3"):
        engine().load(data, 0.0)


@pytest.fixture(scope="module")
def state():
    target = engine(details=True, **SETTINGS)
    target.load(fixture("state-3"), 0.0)
    return b"".join(target.save().data)


def test_a_state_that_is_cut_or_changed_is_refused_and_leaves_nothing(state):
    random, target = np.random.default_rng(0), engine(details=True, **SETTINGS)
    ends = np.cumsum([8 + len(frame) for frame in frames_of(state)])[:-1]
    for at in [*range(9), *ends, *random.integers(len(state), size=100)]:
        for damaged in (state[:at], state[:at] + bytes([state[at] ^ 128]) + state[at + 1 :]):
            with pytest.raises(UserError, match="the saved state"):
                target.load(damaged, 0.0)
    snapshot = target.snapshot(0.0)
    assert (snapshot.keys, snapshot.firing, snapshot.accepted) == ((), (), 0)


def test_nonsense_under_a_good_checksum_is_refused_or_harmless(state):
    random, frames, refused = np.random.default_rng(0), list(frames_of(state)), 0
    for _ in range(300):
        at, target = random.integers(len(frames)), engine(details=True, **SETTINGS)
        try:
            target.load(framed([*frames[:at], garbled(frames[at], random), *frames[at + 1 :]]), 0.0)
        except UserError:
            refused += 1
        for key in ("sick", "young"):
            assert target.ingest(pump(key, 40, seed=7), 0.0).accepted == 40
        target.snapshot(0.0)
    assert 150 < refused < 300


def test_nonsense_in_a_baseline_file_allocates_little():
    random, data = np.random.default_rng(0), fixture("baseline-1")
    read_baseline(signed(data[:-32].replace(b'"Regimes"', b'"Former"')), "file")  # Loads the kernels.
    tracemalloc.start()
    for _ in range(40):
        with suppress(UserError):
            read_baseline(garbled(data, random), "file")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 50 << 20
