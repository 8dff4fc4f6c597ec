"""Records without reading or state."""

import json

import numpy as np
import pytest

from bsimon.monitor.batch import Batch
from bsimon.monitor.config.input import FieldsConfig, FormatConfig
from bsimon.monitor.config.scoring import ScoringConfig
from bsimon.monitor.engine.shared import learn_shared
from bsimon.monitor.reading import read_file
from bsimon.monitor.reading.decoder import Decoder
from tests.support.decoding import labels

FIELDS = FieldsConfig(key="pump", state="mode")
HEADER = "time,pump,x,mode\n"
EMPTY = {(5, "a"), (6, "a"), (9, "b")}
LINES = [
    f"{1_700_000_000 + row},{key}," + (",\n" if (row, key) in EMPTY else f"{np.sin(row)},{row // 7 % 2}\n")
    for row in range(60)
    for key in "ab"
]


def broken(batches):
    batch = Batch.join(list(batches))
    rows = batch[batch.breaks]
    seconds = (rows.times // 10**9 - 1_700_000_000).tolist()
    return sorted(zip(seconds, labels(rows.keys), strict=True))


@pytest.mark.parametrize("direction", [1, -1])
def test_the_next_row_of_that_stream_is_a_break(tmp_path, direction):
    (path := tmp_path / "rows.csv").write_text(HEADER + "".join(LINES[::direction]))
    batches = list(read_file(path, FormatConfig(), FIELDS))
    assert broken(batches) == [(7, "a"), (10, "b")]
    assert [(each.reason, each.count) for batch in batches for each in batch.rejections] == [("empty", 3)]


@pytest.mark.parametrize("size", [1, 3, 4])
def test_so_it_is_in_a_later_body_and_after_a_restart(size):
    decoder, batches = Decoder(FormatConfig(), FIELDS), []
    for start in range(0, 30, size):
        batches += decoder.documents([(HEADER + line).encode() for line in LINES[start : start + size]])
        if size == 1:
            state, decoder = json.dumps(decoder.state()), Decoder(FormatConfig(), FIELDS)
            decoder.restore(json.loads(state))
    assert broken(batches) == [(7, "a"), (10, "b")]


def test_a_baseline_counts_no_transition_across_one(tmp_path):
    (path := tmp_path / "rows.csv").write_text(HEADER + "".join(LINES))
    learned = learn_shared([read_file(path, FormatConfig(), FIELDS)], ScoringConfig(fields=FIELDS))
    assert np.flatnonzero(learned.baseline.baseline.rows.breaks).tolist() == [0, 5, 58, 58 + 9]
