import bz2
import gzip
import io
import lzma
import zipfile
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from bsimon.monitor.errors import UserError
from bsimon.monitor.reading import opening, read_file, read_frame
from tests.support.decoding import columns, content, feed, instants, labels, read, rejected, settings, times

TEXT = b"a,b\n" + b"1.5,2\n" * 100


def zipped(data):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("table.csv", data)
    return buffer.getvalue()


def saved(save, *arguments, **named):
    save(buffer := io.BytesIO(), *arguments, **named)
    return buffer.getvalue()


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress, zipped])
def test_compressed_files_are_known_by_their_content(compress):
    assert content(read(compress(TEXT))) == content(read(TEXT))
    with pytest.raises(UserError, match="cannot be read"):
        read(compress(TEXT)[:-12])


def test_a_file_comes_in_blocks_and_reports_its_progress(tmp_path, monkeypatch):
    monkeypatch.setattr(opening, "BLOCK_BYTES", 100)
    (path := tmp_path / "table.csv").write_bytes(TEXT)
    steps = []
    sizes = [len(batch) for batch in read_file(path, *settings(), steps.append)]
    assert (sum(sizes), sum(steps)) == (100, len(TEXT))
    assert max(sizes) < 20


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "no rows"),
        (b"a,b\n", "no rows"),
        (b"Dear reader\nthis is a letter\n", "found no table"),
        (b"\0" * 100, "not UTF-8 text"),
        (b"time,a\nsoon,1\nlater,2\n", "line 2: 'soon' in column 'time' is not a time"),
        (b"PAR1 and no more", "Parquet"),
        (b"\x93NUMPY and no more", ".npy"),
    ],
)
def test_a_file_without_a_good_row_says_why(data, message):
    with pytest.raises(UserError, match=message):
        read(data)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UserError, match=r"absent\.csv"):
        list(read_file(tmp_path / "absent.csv", *settings()))


def test_parquet_keeps_its_types():
    frame = pl.DataFrame(
        {
            "at": [datetime(2024, 3, 1, 12, tzinfo=UTC)],
            "unit": [7],
            "on": [True],
            "m": [{"x": 1.5}],
            "l": [[1]],
        }
    ).with_columns(pl.col("at").dt.convert_time_zone("Asia/Tokyo"))
    batch = read(saved(frame.write_parquet), key="unit")
    assert columns(batch) == {"on": [1], "m.x": [1.5]}
    assert (times(batch), labels(batch.keys)) == (instants("2024-03-01T12:00"), ["7"])


def test_arrays_are_readings_or_a_trajectory():
    assert columns(read(saved(np.save, np.array([[1, 2], [3, 4]], ">f4")))) == {"1": [1, 3], "2": [2, 4]}
    assert labels(read(saved(np.save, np.array([4, -1, 9]))).states) == ["4", None, "9"]
    assert len(read(saved(np.savez, small=np.eye(2), trajectory=np.arange(99)))) == 99


def test_pickled_arrays_are_refused():
    with pytest.raises(UserError, match="allow_pickle"):
        read(saved(np.save, np.array([{}], object)))


def test_a_table_with_a_line_for_each_sensor_is_turned():
    values = np.random.default_rng(0).normal(size=(200, 3)) + np.array([0, 500, 9000])
    assert (read(saved(np.savetxt, values.T)).values == values).all()
    assert read(saved(np.savetxt, values.T), header=False).values.shape == (3, 200)


def test_influx_tags_give_the_key_and_fields_the_features():
    lines = [
        'pump,site=a\\ b,unit=1 flow=1.5,on=t,note="x, y=2" 1700000000000000000\n',
        "# a comment\n",
        "pump,unit=2,site=c count=3i,flow=2 1700000001000000000\n",
        "pump,unit=2 flow\n",
    ]
    batch = read("".join(lines))
    assert columns(batch) == {"flow": [1.5, 2], "on": [1, None], "count": [None, 3]}
    assert (labels(batch.keys), rejected(batch)) == (["a b,1", "c,2"], {"syntax": 1})
    assert times(batch) == [1700000000 * 10**9, 1700000001 * 10**9]
    assert content(feed(lines, through_state=True)) == content(batch)
    assert labels(read("".join(lines), key="unit").keys) == ["1", "2"]


def test_a_frame_has_every_cell_as_written(tmp_path):
    (path := tmp_path / "table.csv").write_text("group,x\n007,1.5\n008,\n009,2.5\n")
    frame, batch, rows, *_ = read_frame(path, *settings(ignore=["group"]))
    assert frame["group"].gather(rows).to_list() == ["007", "009"]
    assert columns(batch) == {"x": [1.5, 2.5]}
