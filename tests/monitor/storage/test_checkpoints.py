import random

import pytest

from bsimon.monitor.errors import UserError
from bsimon.monitor.storage import checkpoints
from bsimon.monitor.storage.checkpoints import Checkpoints


def stored(folder, *numbers):
    for number in numbers:
        Checkpoints(folder).draft(number, [b"head %d" % number, b"", b"body"])
        Checkpoints(folder).seal(number)
    return sorted(folder.iterdir())


def test_the_latest_two_are_kept(tmp_path):
    assert len(stored(tmp_path, 3, 9, 10)) == 2
    latest = Checkpoints(tmp_path).latest(pytest.fail)
    assert (latest.number, list(latest.pieces())) == (10, [b"head 10", b"", b"body"])


def test_a_fuzzed_checkpoint_is_kept_and_reported_and_the_one_before_is_used(tmp_path):
    _, newest = stored(tmp_path, 1, 2)
    whole, chance = newest.read_bytes(), random.Random(1)
    cuts = [whole[:length] for length in range(len(whole))]
    changes = [cut + chance.randbytes(2) + whole[len(cut) + 1 :] for cut in cuts]
    for damaged in cuts + changes:
        newest.write_bytes(damaged)
        reports = []
        assert Checkpoints(tmp_path).latest(reports.append).number == 1
        assert len(reports) == 1
        assert newest.with_suffix(".damaged").read_bytes() == damaged


def test_with_nothing_sound_it_refuses_and_touches_nothing(tmp_path):
    paths = stored(tmp_path, 1, 2)
    for path in paths:
        path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(UserError, match="is damaged, and there is nothing earlier"):
        Checkpoints(tmp_path).latest(pytest.fail)
    assert sorted(tmp_path.iterdir()) == paths


def test_a_newer_format_is_not_taken_for_damage(tmp_path, monkeypatch):
    stored(tmp_path, 1)
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "FORMAT", 9)
        stored(tmp_path, 2)
    with pytest.raises(UserError, match="of format 9, and this bsimon reads up to"):
        Checkpoints(tmp_path).latest(pytest.fail)
