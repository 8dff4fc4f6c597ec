import errno
import os
import random

import pytest

from bsimon.monitor.errors import UserError
from bsimon.monitor.storage.journal import Journal

RECORDS = [b"first", b"", b"third" * 40, b"fourth"]


def written(folder, records=RECORDS):
    journal = Journal(folder)
    list(journal.read(0, pytest.fail))
    for record in records:
        journal.write_ahead(record)
    journal.sync()
    journal.end_segment()
    return journal


def read(folder, after=0):
    damage = []
    return list(Journal(folder).read(after, damage.append)), damage


def test_records_come_back_in_order_across_restarts(tmp_path):
    written(tmp_path)
    written(tmp_path, [b"fifth"])
    assert read(tmp_path) == ([*RECORDS, b"fifth"], [])
    assert read(tmp_path, after=3) == ([b"fourth", b"fifth"], [])


def test_a_torn_tail_is_dropped_wherever_it_is_cut_and_writing_goes_on(tmp_path):
    written(tmp_path)
    (segment,) = tmp_path.glob("journal-*")
    whole = segment.read_bytes()
    for length in range(len(whole)):
        for path in tmp_path.iterdir():
            path.unlink()
        segment.write_bytes(whole[:length])
        written(tmp_path, [b"next"])
        (*kept, last), damage = read(tmp_path)
        assert (kept, last, damage) == (RECORDS[: len(kept)], b"next", [])
    assert kept == RECORDS[:-1]


def test_a_changed_byte_costs_one_record_at_most_and_is_reported(tmp_path):
    written(tmp_path)
    (segment,) = tmp_path.glob("journal-*")
    whole = segment.read_bytes()
    last_length = len(whole) - len(RECORDS[-1]) - 8
    for place in range(len(b"bsimon journal 1\n"), len(whole)):
        segment.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        records, damage = read(tmp_path)
        assert set(records) <= set(RECORDS)
        assert len(records) >= len(RECORDS) - 1
        # A last record that claims to be longer cannot be told from one that was torn.
        assert records == RECORDS or damage or last_length <= place < last_length + 8


def test_fuzzed_segments_give_no_record_that_was_not_written(tmp_path):
    written(tmp_path)
    (segment,) = tmp_path.glob("journal-*")
    whole, chance = segment.read_bytes(), random.Random(1)
    for _ in range(500):
        start = chance.randrange(17, len(whole))
        junk = chance.choice([chance.randbytes(40), bytes(40), b"\xff" * 40, whole[chance.randrange(99) :]])
        segment.write_bytes(whole[:start] + junk + whole[start + chance.randrange(60) :])
        records, _ = read(tmp_path)
        assert records == [record for record in RECORDS if record in records]


def test_a_missing_segment_is_reported(tmp_path):
    for record in RECORDS:
        written(tmp_path, [record])
    sorted(tmp_path.iterdir())[2].unlink()
    assert read(tmp_path) == ([b"first", b"", b"fourth"], ["entries 3 to 3 of the journal are lost"])


def test_what_a_failed_sync_may_have_lost_is_written_again(tmp_path, monkeypatch):
    journal = Journal(tmp_path)
    journal.write_ahead(b"synced")
    journal.sync()
    (segment,) = tmp_path.glob("journal-*")
    length = segment.stat().st_size
    journal.write_ahead(b"doubtful")

    def lose(descriptor):
        os.ftruncate(descriptor, length)
        raise OSError(errno.EIO, "Input/output error")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", lose)
        with pytest.raises(OSError, match="Input/output"):
            journal.sync()
    journal.sync()
    journal.end_segment()
    assert read(tmp_path) == ([b"synced", b"doubtful"], [])


def test_only_segments_that_a_checkpoint_covers_are_discarded(tmp_path):
    written(tmp_path)
    journal = written(tmp_path, [b"fifth"])
    journal.discard(through=3)
    assert len(list(tmp_path.glob("journal-*"))) == 2
    journal.discard(through=4)
    assert len(list(tmp_path.glob("journal-*"))) == 1
    assert read(tmp_path, after=4) == ([b"fifth"], [])


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "journal-0000000000000001").write_bytes(b"bsimon journal 2\n")
    with pytest.raises(UserError, match="of format 2"):
        read(tmp_path)
